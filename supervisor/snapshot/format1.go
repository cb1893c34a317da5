package snapshot

// A journal of format 1 is bare records. It tells what the command left only at its
// end, for all paths at once, and again later for a file that was then unsettled.

func decodeFormat1(data []byte) (records []*record, whole int, err error) {
	told := map[string]int{}
	for c := (codec{data: data, reading: true, format1: true}); len(c.data) > 0; whole = len(data) - len(c.data) {
		r := &record{format1: true}
		if c.record(r); c.broken {
			break
		}
		if !r.valid() || r.kind > unsettled || r.flags > moved {
			return records, 0, errDamaged
		}
		if r.sum != 0 {
			r.flags |= hasSum
		}
		if r.kind == left || r.kind == unsettled {
			if i, again := told[r.path]; again {
				records[i] = r
				continue
			}
			told[r.path] = len(records)
		}
		records = append(records, r)
	}
	return records, whole, nil
}
