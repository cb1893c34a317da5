package report

import "testing"

func TestALostTailIsAFinding(t *testing.T) {
	var f findings
	f.seal(Seal{State: Lost, Detail: "2 of its 6 records"})
	if all := f.ranked(); len(all) != 1 || all[0].Kind != "incomplete" || all[0].Detail != "2 of its 6 records" {
		t.Errorf("%+v", all)
	}
}
