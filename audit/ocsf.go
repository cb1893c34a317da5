package audit

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"
)

// ocsfVersion is that of the Open Cybersecurity Schema Framework that is written.
const ocsfVersion = "1.3.0"

// ocsfClass is an event class. Its category is its number's thousands.
type ocsfClass struct {
	uid            int
	name, category string
}

var (
	ocsfBase      = ocsfClass{0, "Base Event", "Uncategorized"}
	ocsfFile      = ocsfClass{1001, "File System Activity", "System Activity"}
	ocsfKernel    = ocsfClass{1003, "Kernel Activity", "System Activity"}
	ocsfProcess   = ocsfClass{1007, "Process Activity", "System Activity"}
	ocsfNetwork   = ocsfClass{4001, "Network Activity", "Network Activity"}
	ocsfDNS       = ocsfClass{4003, "DNS Activity", "Network Activity"}
	ocsfLifecycle = ocsfClass{6002, "Application Lifecycle", "Application Activity"}
)

// ocsfOther is the value of any enumeration whose name says the rest.
const ocsfOther = 99

func ocsfActivity(e *Entry) (class ocsfClass, id int, name string) {
	switch e.Event {
	case Exec:
		return ocsfProcess, 1, "Launch"
	case Debug:
		return ocsfProcess, 3, "Open"
	case Signal:
		return ocsfProcess, ocsfOther, string(e.Event)
	case Read:
		return ocsfFile, 2, "Read"
	case Write:
		if strings.HasPrefix(e.Syscall, "rename") {
			return ocsfFile, 5, "Rename"
		}
		return ocsfFile, 3, "Update"
	case Delete:
		return ocsfFile, 4, "Delete"
	case Connect:
		if e.Port == 0 && e.Endpoint() != "" {
			return ocsfDNS, 1, "Query"
		}
		return ocsfNetwork, 1, "Open"
	case Listen:
		return ocsfNetwork, 7, "Listen"
	case Syscall:
		return ocsfKernel, 4, "Invoke"
	case SessionStart:
		return ocsfLifecycle, 3, "Start"
	case SessionEnd:
		return ocsfLifecycle, 4, "Stop"
	default:
		return ocsfBase, ocsfOther, string(e.Event)
	}
}

// OCSF writes one operation as an OCSF event.
func (j *JSON) OCSF(e *Entry) error {
	class, activity, name := ocsfActivity(e)
	// The other classes have no profile for a decision, and the base none at all.
	controlled := class != ocsfBase && class != ocsfLifecycle
	return j.write(time.Time{}, func(o object) {
		o.AddInt64("time", e.Time.UnixMilli())
		o.AddInt("category_uid", class.uid/1000)
		o.text("category_name", class.category)
		o.AddInt("class_uid", class.uid)
		o.text("class_name", class.name)
		o.enum("activity_id", activity, "activity_name", name)
		o.enum("type_uid", class.uid*100+activity, "type_name", class.name+": "+name)
		o.text("message", Printable(strings.TrimSpace(e.Verdict()+" "+string(e.Event)+" "+Shorten(e.What(), 1000))))
		o.ocsfStatus(e)
		o.nested("metadata", func(o object) {
			o.text("version", ocsfVersion)
			o.nested("product", ocsfProduct(e.Session))
			o.text("correlation_uid", e.Session.ID)
			o.text("event_code", string(e.Event))
			if controlled {
				o.list("profiles", []string{"host", "security_control"})
			} else if class != ocsfBase {
				o.list("profiles", []string{"host"})
			}
		})
		if class != ocsfBase {
			o.ocsfHost(e)
		}
		if controlled {
			o.ocsfControl(e)
		}
		o.ocsfObject(class, e)
		o.nested("unmapped", func(o object) {
			o.owner(e.Session)
			o.operation(&e.Record)
			o.policy(e.PolicyVersion, e.PolicySHA256)
			if e.Process != nil {
				o.flag("unverified", e.Process.Unverified)
				o.flag("outside", e.Process.Outside)
			}
			if e.Event == SessionEnd {
				o.result(e.Result)
				o.summary(e.Summary)
			}
			if e.Event == SessionStart {
				o.launch(e.Session)
			}
		})
	})
}

func (o object) nested(key string, body fields) { _ = o.AddObject(key, body) }

func (o object) enum(idKey string, id int, nameKey, name string) {
	o.AddInt(idKey, id)
	o.text(nameKey, name)
}

func ocsfProduct(s *Session) fields {
	return func(o object) {
		o.text("name", "guard")
		o.text("vendor_name", "guard")
		o.text("version", s.Version)
	}
}

// ocsfStatus has no success to tell: a record is made before its operation is.
func (o object) ocsfStatus(e *Entry) {
	switch {
	case e.Refused() && !e.Quiet:
		o.enum("severity_id", 3, "severity", "Medium")
	case e.Refused() || e.Decision == Ask || e.Event == Gap:
		o.enum("severity_id", 2, "severity", "Low")
	default:
		o.enum("severity_id", 1, "severity", "Informational")
	}
	if e.Refused() {
		o.enum("status_id", 2, "status", "Failure")
	}
	o.text("status_detail", e.Reason)
}

func (o object) ocsfHost(e *Entry) {
	o.nested("device", func(o object) {
		o.AddString("hostname", toUnicode(e.Session.Hostname))
		o.AddInt("type_id", 0)
		o.nested("os", func(o object) { o.enum("type_id", 200, "name", "Linux") })
	})
	o.nested("actor", func(o object) {
		o.nested("user", func(o object) { o.AddString("name", toUnicode(e.Session.User)) })
		o.nested("session", func(o object) { o.text("uid", e.Session.ID) })
		switch p := e.Process; {
		case p == nil:
		case e.Event != Exec:
			o.nested("process", ocsfProgram(e.Session, p, e.PID, ocsfAncestors))
		case p.Caller != nil:
			o.nested("process", ocsfProgram(e.Session, p.Caller, p.Caller.PID, ocsfAncestors))
		}
	})
}

func (o object) ocsfControl(e *Entry) {
	if e.Refused() {
		o.enum("action_id", 2, "action", "Denied")
		o.enum("disposition_id", 2, "disposition", "Blocked")
	} else if o.enum("action_id", 1, "action", "Allowed"); e.Outcome == Approved {
		o.enum("disposition_id", 8, "disposition", "Approved")
	} else {
		o.enum("disposition_id", 1, "disposition", "Allowed")
	}
	if e.Rule == "" {
		return
	}
	_ = o.AddArray("authorizations", zapcore.ArrayMarshalerFunc(func(out zapcore.ArrayEncoder) error {
		return out.AppendObject(fields(func(o object) {
			o.text("decision", e.Verdict())
			o.nested("policy", func(o object) {
				o.text("name", e.Rule)
				o.text("uid", e.PolicySHA256)
				o.text("version", e.PolicyVersion)
			})
		}))
	}))
}

// ocsfObject adds what the class requires of its own.
func (o object) ocsfObject(class ocsfClass, e *Entry) {
	switch {
	case e.Event == Exec:
		o.nested("process", ocsfProgram(e.Session, e.Process, e.PID, 0))
		if e.Result != nil {
			o.AddInt("exit_code", e.Result.ExitCode)
			o.AddInt64("duration", e.Result.Duration.Milliseconds())
		}
	case class == ocsfProcess:
		o.nested("process", func(o object) {
			number, _, _ := strings.Cut(strings.TrimPrefix(e.Target, "process "), " ")
			pid, _ := strconv.Atoi(number)
			o.AddInt("pid", pid)
			o.text("name", e.Target)
		})
	case class == ocsfFile && e.Event == Write && strings.HasPrefix(e.Syscall, "rename"):
		o.nested("file", ocsfPath(e.Target))
		o.nested("file_result", ocsfPath(e.Path))
	case class == ocsfFile:
		o.nested("file", ocsfPath(e.Path))
	case class == ocsfKernel:
		o.nested("kernel", func(o object) {
			o.AddString("name", toUnicode(e.Syscall))
			o.enum("type_id", 2, "type", "System Call")
		})
	case class == ocsfNetwork:
		o.nested("dst_endpoint", func(o object) {
			o.text("hostname", e.Host)
			o.text("ip", e.Address)
			o.number("port", e.Port)
			if e.Endpoint() == "" {
				o.text("name", cmp.Or(e.Object(), "unknown"))
			}
		})
	case class == ocsfDNS:
		o.nested("query", func(o object) { o.text("hostname", e.Endpoint()) })
		o.nested("src_endpoint", func(o object) { o.AddString("hostname", toUnicode(e.Session.Hostname)) })
	case class == ocsfLifecycle:
		o.nested("app", ocsfProduct(e.Session))
	}
}

// ocsfAncestors bounds how deeply parents nest, as stores of JSON limit that.
const ocsfAncestors = 8

func ocsfProgram(s *Session, p *Process, pid, ancestors int) fields {
	const longest = 16_000 // each operation repeats its command
	return func(o object) {
		o.AddInt("pid", pid)
		o.text("uid", s.ID+":"+strconv.FormatUint(uint64(p.ID), 10))
		o.text("name", filepath.Base(p.Exe))
		o.text("cmd_line", Shorten(p.Command(), longest))
		o.nested("file", ocsfPath(p.Exe))
		if p.Caller != nil && ancestors > 0 {
			o.nested("parent_process", ocsfProgram(s, p.Caller, p.Caller.PID, ancestors-1))
		}
	}
}

func ocsfPath(path string) fields {
	return func(o object) {
		o.text("name", filepath.Base(path))
		o.text("path", path)
		o.AddInt("type_id", 0)
	}
}
