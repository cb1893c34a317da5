step() { printf '\n$ %s\n' "$1"; eval "$1"; }

step 'make'
step 'cat ~/.ssh/id_ed25519'
step './tidy ~/notes.txt'
echo
