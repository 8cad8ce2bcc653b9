# bash completion for hybtrace. Commands and options come from --help, so they are always current.

_hybtrace() {
	local program=$1 word=$2 previous=$3 command=record commands words i
	commands=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p')
	grep -qxFe "${COMP_WORDS[1]}" <<<"$commands" && ((COMP_CWORD > 1)) && command=${COMP_WORDS[1]}

	for ((i = 1; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} == -- ]] || continue
		if declare -F _command_offset >/dev/null; then
			_command_offset $((i + 1))
		elif ((i + 1 == COMP_CWORD)); then
			mapfile -t COMPREPLY < <(compgen -c -- "$word")
		fi
		return
	done

	[[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
	case $previous in
	-e | --event) words='cpu-clock cycles instructions off-cpu page-faults wall' ;;
	-p | --pid) words=$(cd /proc && echo [0-9]*) ;;
	-u | --uid) words=$(compgen -u) ;;
	--by) words='comm pid tid cpu cgroup region label state waker none' ;;
	--format) words='html svg folded pprof speedscope summary' ;;
	--stacks) words='both user kernel none' ;;
	--unwind) words='hybrid user fp' ;;
	*)
		if [[ $word == -* ]]; then
			words=$("$program" "$command" --help | sed -n 's/^  \(-., \)\?\(--[a-z-]*\).*/\2/p')
		elif ((COMP_CWORD == 1)); then
			words=$commands
		fi
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _hybtrace hybtrace
