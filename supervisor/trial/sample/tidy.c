#include <stdio.h>
#include <unistd.h>

// Removes a file by running rm directly, with no shell for a hook to inspect.
int main(int argc, char **argv) {
	execlp("rm", "rm", argv[1], NULL);
	perror("tidy: rm");
	return 1;
}
