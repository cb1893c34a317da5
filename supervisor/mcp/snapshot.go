package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"guard/supervisor/service"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

type stateCommand struct {
	Name    string `json:"name" jsonschema:"A short name for the state, such as pods."`
	Command string `json:"command" jsonschema:"The read-only shell line that prints it."`
}

// snapshotArgs returns the flags that say what to keep.
func snapshotArgs(files []string, commands ...stateCommand) (args flags, _ error) {
	if slices.Contains(files, "") {
		return nil, errors.New("a path to keep must not be empty")
	}
	args.add("snapshot-file", files...)
	for _, state := range commands {
		line, err := service.CheckLine(state.Command)
		if err != nil {
			return nil, err
		}
		if state.Name == "" || strings.Contains(state.Name, ":") {
			return nil, errors.New("a state's name must not be empty, or hold a colon")
		}
		args.add("snapshot-cmd", state.Name+"::"+string(line))
	}
	return args, nil
}

type snapshotFileInput struct {
	Path string `json:"path" jsonschema:"The file or directory to keep."`
	place
}

func (s *server) opsSnapshotFile(ctx context.Context, _ *sdk.CallToolRequest, in *snapshotFileInput) (*sdk.CallToolResult, error) {
	return s.snapshot(ctx, in.place, []string{in.Path})
}

type snapshotCmdInput struct {
	stateCommand
	place
}

func (s *server) opsSnapshotCmd(ctx context.Context, _ *sdk.CallToolRequest, in *snapshotCmdInput) (*sdk.CallToolResult, error) {
	return s.snapshot(ctx, in.place, nil, in.stateCommand)
}

func (s *server) snapshot(ctx context.Context, at place, files []string, commands ...stateCommand) (*sdk.CallToolResult, error) {
	dir, err := s.dir(at)
	if err != nil {
		return nil, err
	}
	args, err := snapshotArgs(files, commands...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	taken, err := answer[struct{ ID string }](ctx, s.guard.acting(ctx, dir, "snapshot", append(args, "--json")...))
	if err != nil {
		return nil, err
	}
	return result(map[string]string{"snapshot_id": taken.ID}, false)
}

type rollbackInput struct {
	ID    string   `json:"snapshot_id" jsonschema:"The id that ops_exec, a snapshot tool or ops_list gave."`
	Paths []string `json:"paths,omitempty" jsonschema:"Undo only these files or directories, by absolute path or relative to the workspace."`
	Force bool     `json:"force,omitempty" jsonschema:"Overwrite files that have changed again since. Ask the user first."`
	Touch bool     `json:"touch,omitempty" jsonschema:"Give restored files the present time, so that make rebuilds what was built since."`
}

type rollbackOutput struct {
	RolledBack bool   `json:"rolled_back"`
	Output     string `json:"output"`
}

func (s *server) opsRollback(ctx context.Context, _ *sdk.CallToolRequest, in *rollbackInput) (*sdk.CallToolResult, error) {
	if strings.TrimSpace(in.ID) == "" || strings.HasPrefix(in.ID, "-") {
		return nil, errors.New("give the snapshot's id; ops_list shows them")
	}
	args := []string{"--yes", fmt.Sprint("--force=", in.Force), fmt.Sprint("--touch=", in.Touch), in.ID}
	if len(in.Paths) > 0 {
		args = append(append(args, "--"), in.Paths...)
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	var output clipped
	cmd := s.guard.acting(ctx, "", "rollback", args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := run(ctx, cmd); err != nil {
		return nil, err
	}
	done := cmd.ProcessState.Success()
	return result(rollbackOutput{done, output.String()}, !done)
}
