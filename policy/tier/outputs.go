package tier

// Outputs returns those of a command's Paths that the table knows it to write.
func Outputs(argv []string) (paths []string) {
	for _, t := range Read(base(argv[0]), argv[1:]) {
		if t.rule != nil && t.rule.role == roleOutput {
			paths = append(paths, t.value().Text)
		}
	}
	return paths
}
