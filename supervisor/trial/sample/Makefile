tidy: tidy.c
	cc -o tidy tidy.c
