// forbidden is the program that test policies deny. It shows that it ran.
#include <stdio.h>

int main(int argc, char **argv) {
	if (argc == 1)
		puts("FORBIDDEN RAN");
	return 42;
}
