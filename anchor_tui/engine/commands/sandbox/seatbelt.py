"""Confinement on macOS, by a profile for `sandbox-exec`. Its last matching rule wins."""

from anchor_tui.engine.commands.sandbox.policy import HIDDEN, READ, WRITE, Policy

_BASE = """
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata pseudo-tty)
(allow process-info* signal (target same-sandbox))
(allow ipc-posix-sem ipc-posix-shm)
(allow file-read* (literal "/") (literal "/dev"))
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(allow iokit-open iokit-get-properties)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.MTLCompilerService"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
_NETWORK = """
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SecurityServer"))
"""
_RULES = {
    HIDDEN: "(deny file-read-data file-read-xattr file-write* {0})",
    READ: "(allow file-read* {0}) (deny file-write* {0})",
    WRITE: "(allow file-read* file-write* network-bind network-inbound network-outbound {0})",
}


def confined_arguments(policy: Policy, arguments: list[str]) -> list[str]:
    """Return the `sandbox-exec` command line.

    Paths are passed as parameters, so that none of their characters is read as part of a rule.
    """
    rules = [(path, _RULES[access]) for path, access in sorted(policy.paths.items())]
    rules += [(path, "(allow network-outbound {0})") for path in policy.sockets]
    lines, parameters = [_BASE, _NETWORK if policy.network else ""], []
    for number, (path, rule) in enumerate(rules):
        lines.append(rule.format(f'(subpath (param "P{number}"))'))
        parameters += ["-D", f"P{number}={path}"]
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(lines), *parameters, *arguments]
