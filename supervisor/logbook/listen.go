package logbook

import "guard/supervisor/config"

// listen starts what follows a log as it is written.
func listen(*Log, string, *config.Settings) (stop func()) { return func() {} }
