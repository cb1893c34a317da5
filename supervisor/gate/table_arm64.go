package gate

// legacyEntries are the calls that this architecture has only as *at calls.
func legacyEntries() []entry { return nil }
