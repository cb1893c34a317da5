package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/program"
	"guard/supervisor/snapshot"
)

// selection is what diff and rollback are told to take: [ID | --session S] [-- PATH...].
type selection struct {
	id, session string
	paths       []audit.Text
	// infos are the snapshots that those name, oldest first.
	infos []snapshot.Info
	// doubtful: the user may not mean them.
	doubtful bool
}

func (s *selection) parse(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		if dash == len(args) || slices.Contains(args[dash:], "") {
			return errors.New("name files or directories after --") // an empty variable must not mean all
		}
		for _, path := range args[dash:] {
			if !filepath.IsAbs(path) {
				path = currentDir() + "/" + path
			}
			s.paths = append(s.paths, audit.Text(program.RealPlace(path)))
		}
		args = args[:dash]
	}
	switch {
	case len(args) > 1:
		return fmt.Errorf("give one id, and any paths after --, as in: guard %s ID -- PATH", cmd.Name())
	case len(args) == 1 && s.session != "":
		return errors.New("give a snapshot's id or --session, not both; paths come after --")
	case len(args) == 1:
		if s.id = args[0]; s.id == "" {
			return errors.New("the id is empty")
		}
	}
	return nil
}

func (s *selection) ids() (ids []string) {
	for i := range s.infos {
		ids = append(ids, s.infos[i].ID)
	}
	return ids
}

// words returns the selection as it could be typed again.
func (s *selection) words() string {
	words := []string{s.infos[0].ID}
	if s.session != "" {
		words = []string{"--session", shortID(s.infos[0].Session)}
	}
	if s.paths != nil {
		words = append(words, "--")
	}
	for _, path := range s.paths {
		words = append(words, strings.TrimPrefix(string(path), currentDir()+"/"))
	}
	return audit.Quote(words)
}

// find fills in the snapshots, for a command that changes files or not.
func (s *selection) find(store snapshots, changes bool) error {
	switch {
	case s.id != "":
		info, err := store.Find(s.id)
		if s.infos = []snapshot.Info{info}; err != nil && strings.ContainsAny(s.id, "./") {
			return fmt.Errorf("%w; a path comes after --", err)
		}
		return err
	case s.session == "":
		return s.findNewest(store)
	}
	session, err := store.Session(s.session, changes)
	if err != nil {
		return err
	}
	s.infos, err = store.List(snapshot.Filter{Session: session})
	if s.infos = slices.DeleteFunc(s.infos, func(i snapshot.Info) bool { return i.Checkpoint }); err == nil && len(s.infos) == 0 {
		none := exitError{err: fmt.Errorf("session %s has no snapshots: it changed nothing that is kept, or they have been pruned", shortID(session))}
		if changes {
			none.status = exitNo
		}
		return none
	}
	return err
}

// findNewest takes the workspace's newest command that changed a file of the user's or, if none has, any.
func (s *selection) findNewest(store snapshots) error {
	workspace, err := store.Workspace()
	if err != nil {
		return err
	}
	all, err := store.List(snapshot.Filter{Workspace: workspace})
	if s.infos = slices.DeleteFunc(slices.Clone(all), func(i snapshot.Info) bool { return i.Empty() }); err != nil || len(s.infos) == 0 {
		return cmp.Or(err, snapshot.ErrNoneHere)
	}
	ids, err := store.Newest(s.ids(), s.paths)
	switch {
	case err != nil:
		return err
	case ids == nil && s.paths != nil:
		return exitError{exitNo, fmt.Errorf("no command with a snapshot in this workspace has changed %s", s.paths[0])}
	case ids == nil:
		ids = []string{s.infos[len(s.infos)-1].ID}
	}
	if s.infos = slices.DeleteFunc(s.infos, func(i snapshot.Info) bool { return !slices.Contains(ids, i.ID) }); s.paths == nil {
		s.checkSession(all)
	}
	return nil
}

// checkSession tells of a newer session that is passed over. One that left no snapshot, or was
// a change order, may have done what the user wants undone.
func (s *selection) checkSession(all []snapshot.Info) {
	stateDir, err := config.StateDir()
	if err != nil || gate.InSession() {
		return
	}
	info := &s.infos[0]
	last, err := audit.Dir(stateDir).Latest(currentDir())
	if err != nil || !last.Here || last.ID == info.Session || last.Kind == audit.Hook || last.Kind == audit.MCP {
		return
	} else if log, err := audit.Find(stateDir, last.ID); err != nil || log.Start.Before(info.Start) {
		return
	}
	passed := fmt.Sprintf("the last session here, %s, changed none of your files that is kept; the newest snapshot that did is %s, of an older session (%s)",
		shortID(last.ID), info.ID, info.Start.Local().Format(time.DateTime))
	s.doubtful = last.Kind == audit.Order || !slices.ContainsFunc(all, func(i snapshot.Info) bool { return i.Session == last.ID })
	say(passed)
}
