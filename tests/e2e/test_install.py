"""`make install` and `make deb` give a tool that works away from the checkout."""

import os
import re
import shutil

import pytest

from harness import BUILD, ROOT, Stacks, need

# zsh completes only at a terminal, so this gives it one, and prints what it would offer.
ZSH_DRIVER = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D; LISTMAX=999; COLUMNS=200"
zpty -w shell 'marked() { zle list-choices; zle -R; print fin${:-}ished }; zle -N marked'
zpty -w shell 'bindkey "^I" marked'
zpty -w -n shell "$2"$'\t'
zpty -r shell output '*finished*'
print -r -- $output
"""


def make(machine, *arguments):
    machine.run(
        "make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments, timeout=300
    )


@pytest.fixture
def prefix(machine):
    make(machine, "install", f"DESTDIR={machine.directory}/a stage", "PREFIX=/opt")
    return (machine.directory / "a stage/opt").rename(machine.directory / "opt")


def options_by_command(machine):
    usage = machine.hybtrace("--help").stdout
    commands = re.findall(r"^  (\w+) ", usage.split("Commands:")[1].split("\n\n")[0], re.MULTILINE)
    assert {"record", "check"} < set(commands)
    helps = {command: machine.hybtrace(command, "--help").stdout for command in commands}
    return {
        c: set(re.findall(r"^  (?:-., )?(--[a-z-]+)", h, re.MULTILINE)) for c, h in helps.items()
    }


def assert_profiles_with_a_custom_filter(machine, prefix):
    machine.need_root()
    machine.write(
        "label.c",
        "#include <hybtrace/filter.h>\n"
        "int hybtrace_filter(struct hybtrace_sample *s) { s->label = 7; return HYBTRACE_KEEP; }\n",
    )
    shutil.copy(machine.build("split.c"), machine.directory)
    hidden = ("unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none "$0"; exec "$@"', ROOT)
    argv = (prefix / "bin/hybtrace", "--bpf", "label.c", "--by", "label", "--", "./split", 100)
    assert Stacks.parse(machine.run(*hidden, *argv).stdout).share("label=7", "_start", "spin") > 0.8
    headers = (f"-I{prefix}/include", f"-I/usr/include/{machine.architecture}-linux-gnu")
    machine.run(need("clang"), "-target", "bpf", "-O2", *headers, "-c", "label.c")


@pytest.mark.slow
def test_make_install(machine, prefix):
    assert_profiles_with_a_custom_filter(machine, prefix)
    make(machine, "uninstall", f"PREFIX={prefix}")
    assert not [path for path in prefix.rglob("*") if path.is_file()]


@pytest.mark.slow
def test_make_deb(machine):
    need("dpkg-shlibdeps")
    make(machine, "deb")
    version = machine.hybtrace("--version").stdout.split()[1]
    assert f"## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
    (deb,) = BUILD.glob(f"hybtrace_{version}_*.deb")
    assert "libbpf1" in machine.run("dpkg-deb", "--field", deb, "Depends").stdout
    machine.run("dpkg-deb", "--extract", deb, "tree")
    assert_profiles_with_a_custom_filter(machine, machine.directory / "tree/usr")


def test_the_binary_is_hardened(machine):
    headers = machine.run("readelf", "-W", "-l", "-d", "--dyn-syms", machine.binary).stdout
    for sign in ("GNU_RELRO", "NOW PIE", "__stack_chk_fail", "printf_chk"):
        assert sign in headers
    assert re.search(r"GNU_STACK .* RW  ", headers)


def test_the_manual_has_every_option_of_every_command(machine, prefix):
    page = prefix / "share/man/man1/hybtrace.1"
    assert "ERROR" not in machine.run(need("mandoc"), "-Tlint", page, status=None).stdout
    sections = re.split(r"^\.S[SH] ", page.read_text().replace("\\-", "-"), flags=re.MULTILINE)
    described = {text.split()[0]: set(re.findall(r"--[a-z-]+", text)) for text in sections}
    for command, options in options_by_command(machine).items():
        assert options <= described[command]


def test_bash_completes_every_option(machine, prefix):
    def offers(*words):
        script = """
            . "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _hybtrace "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"
        """
        completion = prefix / "share/bash-completion/completions/hybtrace"
        return set(
            machine.run("bash", "-c", script, completion, machine.binary, *words).stdout.split()
        )

    expected = options_by_command(machine)
    assert offers("") == set(expected)
    assert offers("--unwind", "h") == {"hybrid"}
    assert offers("--") == expected["record"]
    for command, options in expected.items():
        assert offers(command, "--") == options


@pytest.mark.slow
def test_zsh_completes_every_option(machine, prefix):
    def offers(line):
        functions = prefix / "share/zsh/site-functions"
        argv = (need("zsh"), "-fc", ZSH_DRIVER, "zsh", functions, line)
        return machine.run(*argv, env={"PATH": f"{prefix}/bin:{os.environ['PATH']}"}).stdout

    expected = options_by_command(machine)
    assert set(expected) == set(re.findall(r"([a-z]+) +-- ", offers("hybtrace ")))
    assert "hybrid" in offers("hybtrace --unwind h")
    for command in ("record", "report"):
        assert expected[command] <= set(re.findall(r"--[a-z-]+", offers(f"hybtrace {command} --")))
