#!/bin/sh
# Makes snapshots-format1.tgz with a guard that writes format 1, which is the first argument. The
# archive has /mnt/proj after a session, its snapshots, and the workspace as it was in /mnt/before.
set -eu
out=$(realpath "$(dirname "$0")")/snapshots-format1.tgz
exec unshare --map-root-user --mount sh -ec '
	mount -t tmpfs none /mnt; mkdir -p /mnt/home /mnt/proj/dir; cd /mnt/proj
	for f in edited removed replaced mode held dir/file; do echo $f > $f; done
	ln edited twin; ln -s edited link; seq 3000 > long
	cp -a . ../before
	env -i HOME=/mnt/home PATH=/usr/bin:/bin GUARD_STATE_DIR=/mnt/state "$1" run -- bash -c "
		exec 3>>held; (echo more >> edited); rm removed; sed -i s/r/R/ replaced long
		mv dir moved; chmod 600 mode; ln -sf mode link; mkdir new; (echo new > new/file); /bin/echo late >&3; true"
	tar -C /mnt --format=posix --numeric-owner -czf "$2" proj before state/snapshots' sh "$1" "$out"
