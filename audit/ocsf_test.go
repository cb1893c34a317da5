package audit

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// ocsfRequired lists, by class, what the schema requires beyond the base event,
// with what it requires in turn of those objects.
var ocsfRequired = map[float64]string{
	0:    "",
	1001: "actor.process.pid device.type_id device.hostname action_id file.name file.type_id",
	1003: "actor.process.pid device.type_id device.hostname action_id kernel.name kernel.type_id",
	1007: "actor.user.name device.type_id device.hostname action_id process.pid",
	4001: "action_id dst_endpoint",
	4003: "action_id query.hostname",
	6002: "app.name app.vendor_name",
}

func TestOCSF(t *testing.T) {
	agent := &Process{Program: Program{ID: 1, Exe: "/bin/claude", Argv: []string{"claude"}}, PID: 10}
	git := &Process{Program: Program{ID: 2, Exe: "/bin/git", Argv: []string{"git", "push"}}, PID: 11, Caller: agent}
	type row struct {
		Record
		want map[string]any
	}
	rows := []row{
		{Record{Event: Exec, Decision: Ask, Outcome: Approved, Approver: "b"}, map[string]any{
			"type_uid": 100701., "disposition_id": 8., "process.cmd_line": "git push", "actor.process.name": "claude", "unmapped.approver": "b",
		}},
		{Record{Event: Read, Path: "/a/key", Decision: Deny}, map[string]any{"type_uid": 100102., "action_id": 2., "status_id": 2., "file.name": "key"}},
		{Record{Event: Write, Path: "/new", Target: "/old", Syscall: "renameat"}, map[string]any{"type_uid": 100105., "file.path": "/old", "file_result.path": "/new"}},
		{Record{Event: Connect, Host: "example.org", Address: "::1", Port: 443}, map[string]any{"type_uid": 400101., "dst_endpoint.ip": "::1", "dst_endpoint.port": 443.}},
		{Record{Event: Connect, Host: "example.org"}, map[string]any{"type_uid": 400301., "query.hostname": "example.org"}},
		{Record{Event: Connect, Path: "/run/x.sock"}, map[string]any{"type_uid": 400101., "dst_endpoint.name": "/run/x.sock"}},
		{Record{Event: Signal, Target: "process 7 [sleep]"}, map[string]any{"type_uid": 100799., "process.pid": 7., "actor.process.parent_process.pid": 10.}},
	}
	for _, event := range Events() {
		rows = append(rows, row{Record: Record{Event: event, Path: "/a", Syscall: "x"}})
	}
	for _, r := range rows {
		var out bytes.Buffer
		must(t, NewJSON(&out).OCSF(&Entry{Record: r.Record, Time: time.UnixMilli(5), Session: &Session{ID: "s"}, Process: git}))
		var event map[string]any
		must(t, json.Unmarshal(out.Bytes(), &event))
		at := func(path string) (value any) {
			value = event
			for key := range strings.SplitSeq(path, ".") {
				object, _ := value.(map[string]any)
				value = object[key]
			}
			return value
		}
		class, _ := at("class_uid").(float64)
		own, known := ocsfRequired[class]
		for path := range strings.FieldsSeq("activity_id category_uid class_uid severity_id time type_uid metadata.version metadata.product.vendor_name " + own) {
			if at(path) == nil {
				t.Errorf("no %s in %s", path, &out)
			}
		}
		if activity, _ := at("activity_id").(float64); !known || at("type_uid") != class*100+activity || at("time") != 5. || at("timestamp") != nil {
			t.Errorf("%s", &out)
		}
		for path, want := range r.want {
			if at(path) != want {
				t.Errorf("want %s = %v in %s", path, want, &out)
			}
		}
	}
}
