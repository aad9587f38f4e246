#!/bin/sh
# The PDF needs Pango, a system library. Installs it where no password is needed, else prints the command.
# Usage: pango.sh PYTHON
has() { command -v "$1" >/dev/null 2>&1; }
loads() { "$1" -c 'import weasyprint' >/dev/null 2>&1; }

loads "$1" && exit 0

sudo='sudo '
[ "$(id -u)" = 0 ] && sudo=''
if has apt-get; then
    install="${sudo}apt-get update && ${sudo}apt-get install -y libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 fonts-dejavu-core"
elif has dnf; then
    install="${sudo}dnf install -y pango"
elif has pacman; then
    install="${sudo}pacman -S --noconfirm pango"
elif has apk; then
    install="${sudo}apk add pango font-dejavu"
elif has brew; then
    install='brew install pango' sudo=''
fi

if [ -n "${install:-}" ] && { [ -z "$sudo" ] || sudo -n true 2>/dev/null; }; then
    echo "Installing Pango: $install"
    sh -c "$install" && loads "$1" && exit 0
fi
echo "Pango is missing, so reports will have no PDF. To add it: ${install:-install Pango with your package manager}" >&2
