package supervisor

var legacyDup []int
