// storm makes calls that never fail bare, under a hail of signals, and prints
// how many went wrong.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

static volatile int signals;
static int wrong;

static void count(int sig) { signals++; }

static void check(int ok, const char *what) {
	if (!ok && wrong++ < 5)
		printf("%s: %s\n", what, strerror(errno));
}

int main(void) {
	// A child's death is ignored, so it must not end this wait.
	if (fork() == 0)
		usleep(20000), _exit(0);
	int poller = epoll_create1(0);
	check(epoll_wait(poller, &(struct epoll_event){0}, 1, 200) == 0, "epoll_wait");

	sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL); // no SA_RESTART
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
	while (signals < 500) {
		check(mkdir("d", 0700) == 0, "mkdir");
		int fd = open("d/f", O_WRONLY | O_CREAT | O_EXCL, 0600);
		check(fd == poller + 1, "create");
		close(fd);
		check((fd = open("d/f", O_RDONLY)) == poller + 1, "open");
		close(fd);
		check(rename("d/f", "d/g") == 0, "rename");
		check(unlink("d/g") == 0, "unlink");
		check(rmdir("d") == 0, "rmdir");
	}

	mkfifo("fifo", 0600);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
	while (signals < 3000) {
		int fd = open("fifo", O_RDWR);
		check(fd == poller + 1, "open both ends of a FIFO");
		close(fd);
	}

	// This one blocks without guard too, so a signal must end it.
	check(open("fifo", O_RDONLY) < 0 && errno == EINTR, "open a FIFO");
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	unlink("fifo");
	printf("%d wrong\n", wrong);
}
