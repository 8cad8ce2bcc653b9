#compdef hybtrace
# Commands and options come from --help, so they are always current.

local program=$words[1] command=record line option meaning value
local -a commands specs match mbegin mend
local -A values=(
	--by '(comm pid tid cpu cgroup region label state waker none)'
	--event '(cpu-clock cycles instructions off-cpu page-faults wall)'
	--format '(html svg folded pprof speedscope summary)'
	--pid _pids
	--uid _users
	--stacks '(both user kernel none)'
	--unwind '(hybrid user fp)'
)

commands=(${(f)"$($program --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) */\1:/p')"})
if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then
	_describe command commands
	return
fi
if (( ${commands[(I)${(b)words[2]}:*]} )); then
	command=$words[2]
	shift words
	(( CURRENT-- ))
fi

for line in ${(f)"$($program $command --help)"}; do
	[[ $line =~ '^  ((-.), )?(--[a-z-]+)(=.*[^ ])?  +(.*)$' ]] || continue
	option=$match[3] meaning=${match[5]//(#m)[\[\]:\\]/\\$MATCH}
	value=${match[4]:+:value:${values[$option]:-_files}}
	specs+=("*$option${value:+=}[$meaning]$value")
	[[ -z $match[2] ]] || specs+=("*$match[2]${value:++}[$meaning]$value")
done

case $command in
record | stat | top) _arguments -S $specs '*:::command:_normal' ;;
*) _arguments -S $specs '*:file:_files' ;;
esac
