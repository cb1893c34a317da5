// load repeats one kind of work, for the benchmarks.
//
//	load open N DIR    opens and closes DIR/0 to DIR/999 in turn
//	load spawn N PATH  spawns PATH and waits for it
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

int main(int argc, char **argv) {
	static char names[1000][256];
	int opening = strcmp(argv[1], "open") == 0;
	for (int i = 0; opening && i < 1000; i++)
		snprintf(names[i], sizeof names[i], "%s/%d", argv[3], i);
	for (int n = atoi(argv[2]), status; n > 0; n--) {
		pid_t child;
		if (opening ? close(open(names[n % 1000], O_RDONLY)) < 0
		            : posix_spawn(&child, argv[3], NULL, NULL, argv + 3, environ) || wait(&status) < 0 || status) {
			perror("load");
			return 1;
		}
	}
}
