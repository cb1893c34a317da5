package policy

import "testing"

func TestARefusalCoversAnOptionsSpellings(t *testing.T) {
	expect(t, compile(t, "observe", `
rules:
  - {id: rm, action: deny, match: {commands: [rm -rf, /usr/bin/chmod --recursive]}}
  - {id: git, action: ask, match: {commands: [git push --force, git commit --no-verify, git branch -D, git tag -d]}}
  - {id: rest, action: deny, match: {commands: [docker rm --force, kubectl delete -A, terraform apply --auto-approve]}}`), `
		deny exec rm -Rf a
		deny exec rm --recursive --force a
		deny exec rm a -vR --forc
		allow exec rm -R a
		allow exec rm --force a
		deny exec chmod -R 700 a
		allow exec chmod -r a
		ask exec git push -f
		ask exec git -C a push -uf origin main
		allow exec git push --force-with-lease
		allow exec git push --follow-tags -ofast
		allow exec git fetch -f
		ask exec git commit -n
		ask exec git commit -anm x
		ask exec git commit -m x --no-verif
		allow exec git commit -mnew -uno
		allow exec git commit -am -new
		allow exec git commit --message -new
		ask exec git branch --delete --force a
		ask exec git branch -df a
		allow exec git branch -d a
		allow exec git branch -M a
		allow exec git -C a branch -d a
		ask exec git tag --delete a
		deny exec docker container rm -f a
		allow exec docker image rm -f a
		deny exec kubectl delete pods --all-namespaces
		allow exec kubectl delete pods --all
		deny exec terraform apply -auto-approve
		allow exec terraform apply -input=false`)
}

func TestAnAllowTakesAnOptionAsWritten(t *testing.T) {
	expect(t, compile(t, "default", `
rules:
  - {id: merged, priority: 1, action: allow, match: {commands: git branch -d}}
  - {id: rest, action: deny, match: {commands: git}}`), `
		allow exec git branch -d a
		deny exec git branch -D a
		deny exec git branch --delete a`)
}
