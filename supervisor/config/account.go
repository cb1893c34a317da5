package config

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// An account is the user whom guard runs as. $USER and $HOME have no say in it.
type account struct {
	name, id string
	// home is empty if the host knows of none.
	home string
}

// currentAccount is a variable so that tests can have a home of their own.
var currentAccount = func() account {
	id := strconv.Itoa(os.Getuid())
	known, err := user.LookupId(id)
	if err != nil {
		return account{name: id, id: id}
	}
	who := account{name: known.Username, id: id}
	if home := filepath.Clean(known.HomeDir); filepath.IsAbs(home) && home != "/" {
		who.home = home
	}
	return who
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
