package config

import (
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
)

// An account is the user whom guard runs as. $USER has no say in it.
type account struct{ name, id string }

func currentAccount() account {
	id := strconv.Itoa(os.Getuid())
	if known, err := user.LookupId(id); err == nil {
		return account{known.Username, id}
	}
	return account{id, id}
}

// is reports whether the account has a name or number, or is in an @group.
func (a account) is(name string) bool {
	name, isGroup := strings.CutPrefix(name, "@")
	if !isGroup {
		return name == a.name || name == a.id
	}
	if group, err := user.LookupGroup(name); err == nil {
		name = group.Gid
	}
	id, err := strconv.Atoi(name)
	groups, _ := os.Getgroups()
	return err == nil && (id == os.Getgid() || slices.Contains(groups, id))
}

// User returns the name of the user who runs guard.
func User() string { return currentAccount().name }
