#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Install the system packages and the Python environment that are missing.
# Usage: deps.sh CACHE_DIR [DEBIAN_PACKAGE...]
# Leaves a link to the environment at build/venv.
# With NO_GUESTS set, this is somebody's server: add only what a benchmark there
# needs, and remove nothing.
set -euo pipefail

cache=$1
more_packages=("${@:2}")
cd "$(dirname "$0")/.."

die() {
	printf 'error: %s\n' "$@" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "sudo is missing. Run 'make deps' once as root."
	fi
}

apt_install() {
	echo "Installing: $*"
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq -y --no-install-recommends ${NO_GUESTS:+--no-remove} "$@" >/dev/null
}

installed() {
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

# Before 8.1, a multi-threaded guest crashes when the kernel patches its text.
qemu_will_do() {
	local version
	[ -z "${NO_GUESTS:-}" ] || return 0
	version=$(qemu-system-x86_64 --version 2>/dev/null | awk 'NR == 1 { print $4 }') &&
		printf '8.1\n%s\n' "$version" | sort -CV
}

# The test of signing with a token needs it.
has_pkcs11_provider() {
	[ -n "${NO_GUESTS:-}" ] || [ -e "$(openssl info -modulesdir 2>/dev/null)/pkcs11.so" ]
}

add_backports() {
	local list=/etc/apt/sources.list.d/schedkit-backports.sources
	[[ $(apt-cache policy) == *n=bookworm-backports* ]] && return
	echo "Adding bookworm-backports in $list, for QEMU 8.1 or later and pkcs11-provider"
	as_root tee "$list" >/dev/null <<-END
		Types: deb
		URIs: http://deb.debian.org/debian
		Suites: bookworm-backports
		Components: main
		Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg
	END
	as_root apt-get update -qq
}

install_debian() {
	local release=$1 gcc=$2 package missing=() recent=()
	local packages=(bc binutils bison bpftool ca-certificates clang dwarves file flex g++ gcc
		"gcc-$gcc-plugin-dev" git kmod libbpf-dev libc6-dev libelf-dev libssl-dev openssl perl
		python3 python3-venv rsync rt-tests sysbench xz-utils zstd "${more_packages[@]}")

	if [ -z "${NO_GUESTS:-}" ]; then
		packages+=(apt-utils busybox-static gpg gpg-agent jq pipx quilt rpm runc shellcheck
			softhsm2 spin stress-ng systemd)
	elif ! installed busybox; then
		packages+=(busybox-static)
	fi
	[ -n "${LINUX:-}" ] || packages+=(linux-source-6.12)
	for package in "${packages[@]}"; do
		installed "$package" || missing+=("$package")
	done
	# The stock kernel is found through the package lists, which images often lack.
	if [ ${#missing[@]} = 0 ] && qemu_will_do && has_pkcs11_provider &&
		compgen -G '/var/lib/apt/lists/*_Packages*' >/dev/null; then
		return
	fi

	as_root apt-get update -qq
	[ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"
	qemu_will_do || recent+=(qemu-system-x86)
	has_pkcs11_provider || recent+=(pkcs11-provider)
	if [ ${#recent[@]} = 0 ]; then
		return
	elif [ "$release" = 12 ]; then
		add_backports
		apt_install -t bookworm-backports "${recent[@]}"
	else
		apt_install "${recent[@]}"
	fi
}

list_missing() {
	local tool header missing=()
	local tools=(bc bison bpftool busybox chrt clang cyclictest depmod file flex g++ gcc git
		hackbench ld openssl pahole perl python3 rsync sysbench systemctl xz zstd)

	[ -n "${NO_GUESTS:-}" ] ||
		tools+=(dpkg-deb jq pipx quilt rpmbuild runc shellcheck spin stress-ng)
	[[ ${more_packages[*]} != *redis-tools* ]] || tools+=(redis-benchmark redis-check-rdb redis-cli)
	for tool in "${tools[@]}"; do
		PATH=$PATH:/usr/sbin command -v "$tool" >/dev/null || missing+=("$tool")
	done
	for header in bpf/bpf.h gelf.h openssl/evp.h; do
		gcc -E -include "$header" -x c /dev/null &>/dev/null || missing+=("the header $header")
	done
	[ -e "$(gcc -print-file-name=plugin 2>/dev/null)/include/gcc-plugin.h" ] ||
		missing+=("GCC's plugin headers")
	python3 -c 'import ensurepip, tomllib' 2>/dev/null ||
		missing+=("Python 3.11 or later, with venv")
	qemu_will_do || missing+=("qemu-system-x86_64, version 8.1 or later")
	[ -n "${LINUX:-}" ] || missing+=("Linux 6.12.y source: pass LINUX=PATH")
	[ ${#missing[@]} = 0 ] && return
	echo "Packages are installed automatically on Debian 12 and 13 only. Please install:" >&2
	printf '  %s\n' "${missing[@]}" >&2
	exit 1
}

make_venv() {
	local python=$1 venv
	venv=$cache/venv/$({ "$python" -V && cat pyproject.toml; } | sha256sum | cut -c 1-12)
	mkdir -p "$cache/venv" build/bin
	exec 9>"$venv.lock"
	flock 9
	if [ ! -e "$venv/complete" ]; then
		"$python" -m venv --clear "$venv"
		"$python" - >"$venv/requirements.txt" <<-END
			import tomllib
			project = tomllib.load(open("pyproject.toml", "rb"))["project"]
			print(*project["dependencies"], *project["optional-dependencies"]["dev"], sep="\n")
		END
		echo "Installing into $venv: $(xargs <"$venv/requirements.txt")"
		"$venv/bin/pip" install -q -r "$venv/requirements.txt"
		touch "$venv/complete"
	fi
	ln -sfn "$venv" build/venv
	ln -sfn ../../scripts/plugsched.sh build/bin/plugsched
}

# shellcheck source=/dev/null
case $(. "${OS_RELEASE:-/etc/os-release}" && echo "$ID ${VERSION_ID:-}") in
"debian 12") install_debian 12 12 ;;
"debian 13") install_debian 13 14 ;;
*) list_missing ;;
esac
make_venv "$(command -v /usr/bin/python3 || command -v python3)"
