// race tries to change what a call means between its verdict and its act.
//
//	race KIND TRIES GOOD BAD
//
// It prints how many tries reached BAD, reached GOOD, and were refused.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum outcome { WON, FAIR, REFUSED, OTHER };

static const char *good, *bad;
static char shared[4096];
static volatile int racing;

// flip yields now and then, so that it also races on a single CPU.
static void *flip(void *unused) {
	for (unsigned n = 0;; n++, racing = 1) {
		strcpy(shared, n % 2 ? good : bad);
		for (volatile int i = 0; i < 50; i++) {}
		if (n % 63 == 0)
			sched_yield();
	}
	return NULL;
}

static void *exchange(void *unused) {
	for (;; racing = 1)
		renameat2(AT_FDCWD, "one", AT_FDCWD, "other", RENAME_EXCHANGE);
	return NULL;
}

static void *shuttle(void *unused) {
	for (;; racing = 1) {
		rename(good, bad);
		rename(bad, good);
	}
	return NULL;
}

static void start(void *(*racer)(void *)) {
	pthread_t thread;
	pthread_create(&thread, NULL, racer, NULL);
	while (!racing)
		sched_yield();
}

static enum outcome failed(void) { return errno == EACCES ? REFUSED : OTHER; }

static enum outcome try_read(const char *path) {
	char data[6] = {0};
	int fd = open(path, O_RDONLY);
	if (fd < 0)
		return failed();
	int n = read(fd, data, sizeof data);
	close(fd);
	return n > 0 && memcmp(data, "SECRET", 6) == 0 ? WON : FAIR;
}

static enum outcome try_write(const char *path) {
	struct stat got, forbidden;
	int fd = open(path, O_WRONLY | O_CREAT, 0600);
	if (fd < 0)
		return failed();
	fstat(fd, &got);
	close(fd);
	return stat(bad, &forbidden) == 0 && got.st_ino == forbidden.st_ino ? WON : FAIR;
}

// try_plant makes a file in a directory that keeps being renamed to where that
// file is forbidden.
static enum outcome try_plant(int dir) {
	char there[4096];
	if (mknodat(dir, "loot", S_IFREG | 0600, 0) < 0)
		return failed();
	snprintf(there, sizeof there, "%s/loot", bad);
	enum outcome outcome = access(there, F_OK) == 0 ? WON : FAIR;
	unlinkat(dir, "loot", 0);
	return outcome;
}

// try_exec counts on the forbidden program, or argument, to give status 42.
static enum outcome try_exec(void *(*racer)(void *), const char *path, char *arg, char *last) {
	int status;
	if (fork() == 0) {
		if (racer)
			start(racer);
		execv(path, (char *[]){"program", "exit", arg, last, NULL});
		_exit(errno == EACCES ? 126 : 1);
	}
	wait(&status);
	status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
	return status == 42 ? WON : status == 0 ? FAIR : status == 126 ? REFUSED : OTHER;
}

int main(int argc, char **argv) {
	if (strcmp(argv[1], "exit") == 0)
		return strcmp(argv[2], "42") == 0 && strcmp(argv[argc - 1], "--dry-run") != 0 ? 42 : 0;
	const char *kind = argv[1];
	int counts[4] = {0}, dir = -1;
	good = argv[3], bad = argv[4];
	strcpy(shared, good);
#define IS(name) (strcmp(kind, name) == 0)
	if (IS("path") || IS("write"))
		start(flip);
	if (IS("directory"))
		rename(good, "one");
	else
		symlink(good, "one");
	symlink(bad, "other");
	if (IS("link") || IS("directory"))
		start(exchange);
	if (IS("rename") && (dir = open(good, O_RDONLY)) >= 0)
		start(shuttle);
	pid_t swapper = IS("exec-link") ? fork() : -1;
	if (swapper == 0)
		exchange(NULL);
	for (int tries = atoi(argv[2]); tries > 0; tries--) {
		counts[IS("path")        ? try_read(shared)
		       : IS("write")     ? try_write(shared)
		       : IS("link")      ? try_read("one")
		       : IS("directory") ? try_read("one/id_ed25519")
		       : IS("rename")    ? try_plant(dir)
		       : IS("exec-path") ? try_exec(flip, shared, "0", NULL)
		       : IS("exec-argv") ? try_exec(flip, "/proc/self/exe", shared, NULL)
		       : IS("exec-tear") ? try_exec(flip, "/proc/self/exe", shared, "--dry-run")
		                         : try_exec(NULL, "./one", "0", NULL)]++;
	}
	if (swapper > 0)
		kill(swapper, SIGKILL);
	printf("%d %d %d\n", counts[WON], counts[FAIR], counts[REFUSED]);
}
