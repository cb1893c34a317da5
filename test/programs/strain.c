// strain reads the name of a load from each line of its input, runs it in a child,
// and answers with its totals so far. Every call's result is checked. With the
// argument "guarded", files named forbidden.* and the private key must be refused.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

// Each round has names of its own, so the log cannot fold its records.
static struct {
	atomic_long begun, made, refused, wrong, signals, ready;
	char first[200];
} *total;

static int guarded;
// lenient: guard or the disk has run out of something, so an allowed call may fail.
static int lenient;
static char key[PATH_MAX];

static int check(int ok, const char *what) {
	if (!ok && total->wrong++ == 0)
		snprintf(total->first, sizeof total->first, "%s: %s", what, strerror(errno));
	return ok;
}

static int allowed(int result, const char *what) { return check(result >= 0 || lenient, what) && result >= 0; }

static int refused(int fd, const char *what) {
	int right = check(guarded ? fd < 0 && (errno == EACCES || lenient) : fd >= 0 || lenient, what);
	if (fd >= 0)
		close(fd);
	return right && guarded && !lenient;
}

static void round_in(int dir) {
	long n = total->begun++;
	char made[32], moved[32], forbidden[32], back[32] = "";
	sprintf(made, "made.%ld", n), sprintf(moved, "moved.%ld", n), sprintf(forbidden, "forbidden.%ld", n);
	total->refused += refused(openat(dir, forbidden, O_WRONLY | O_CREAT, 0600), "create a forbidden file");
	refused(open(key, O_RDONLY), "read the key");
	int fd = openat(dir, made, O_WRONLY | O_CREAT | O_EXCL, 0600);
	if (!allowed(fd, "create"))
		return;
	total->made++;
	int written = allowed(write(fd, made, sizeof made), "write");
	close(fd);
	if (!allowed(renameat(dir, made, dir, moved), "rename") || !allowed(fd = openat(dir, moved, O_RDONLY), "open"))
		return;
	read(fd, back, sizeof back);
	close(fd);
	check(!written || !strcmp(back, made), "read what was written");
	allowed(unlinkat(dir, moved, 0), "unlink");
}

static void one_round(void) { round_in(AT_FDCWD); }

static int reap(pid_t pid) {
	int status = -1;
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {}
	return status;
}

static pid_t start(void (*work)(void)) {
	pid_t pid = fork();
	if (pid == 0)
		work(), _exit(0);
	if (!check(pid > 0, "fork"))
		_exit(1);
	return pid;
}

static void *call(void *work) { return ((void (*)(void))work)(), NULL; }

static pthread_t start_thread(void (*work)(void)) {
	pthread_t thread;
	pthread_attr_t attr;
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 1 << 17);
	if (!check(!(errno = pthread_create(&thread, &attr, call, work)), "start a thread"))
		_exit(1);
	return thread;
}

static void become_true(void) { allowed(execl("/bin/true", "true", NULL), "exec"); }

static void shell(const char *line) { check(system(line) == 0, line); }

static void calm(void) {
	for (int i = 0; i < 20; i++)
		one_round();
	int status = reap(start(become_true));
	check(status == 0 || lenient, "run a program");
}

static void starved(void) { lenient = 1, calm(); }

// At most 1,024 processes, which run into their limit, and of which none waits for another.
static void forks(void) {
	int alive[2];
	pipe(alive);
	setrlimit(RLIMIT_NPROC, &(struct rlimit){400, 400});
	if (fork() == 0) {
		for (int i = 0; i < 10; i++)
			check(fork() >= 0 || errno == EAGAIN, "fork");
		one_round();
		become_true();
		_exit(1);
	}
	close(alive[1]);
	read(alive[0], alive, 1);
}

enum { crowd = 2000 };
static pthread_barrier_t barrier;

static void together(void) { pthread_barrier_wait(&barrier), one_round(); }

static void threads(void) {
	pthread_t all[crowd];
	pthread_barrier_init(&barrier, NULL, crowd);
	for (int i = 0; i < crowd; i++)
		all[i] = start_thread(together);
	for (int i = 0; i < crowd; i++)
		pthread_join(all[i], NULL);
}

static void open_fifo(void) {
	total->ready++;
	int fd = open("fifo", O_RDONLY);
	if (allowed(fd, "open a FIFO"))
		close(fd);
}

// Other calls must go on while all those threads wait in theirs.
static void waiters(void) {
	pthread_t all[crowd];
	mkfifo("fifo", 0600);
	total->ready = 0;
	for (int i = 0; i < crowd; i++)
		all[i] = start_thread(open_fifo);
	while (total->ready < crowd)
		usleep(1000);
	calm();
	check(open("fifo", O_RDWR) >= 0, "open the FIFO's other end");
	for (int i = 0; i < crowd; i++)
		pthread_join(all[i], NULL);
}

static void note(int sig) { total->signals += sig == SIGRTMIN; }

static void rounds_until_ready(void) {
	while (!total->ready)
		one_round();
}

static void two_threads(void) {
	pthread_t other = start_thread(rounds_until_ready);
	rounds_until_ready();
	pthread_join(other, NULL);
}

// Real-time signals are queued, so each must arrive exactly once.
static void signals(void) {
	const int kinds[] = {SIGUSR1, SIGRTMIN, SIGCHLD, SIGSTOP, SIGRTMIN, SIGCONT}, each = 1000;
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note}, NULL); // no SA_RESTART
	sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = note}, NULL);
	total->ready = total->signals = 0;
	pid_t workers[] = {start(rounds_until_ready), start(two_threads)};
	for (int i = 0; i < each; i++, usleep(200))
		for (int k = 0; k < 6; k++)
			check(kill(workers[i % 2], kinds[k]) == 0, "kill");
	for (int i = 0; i < 60000 && total->signals < 2 * each; i++)
		usleep(1000);
	total->ready = 1;
	check(reap(workers[0]) == 0 && reap(workers[1]) == 0, "a worker's status");
	char tally[64];
	sprintf(tally, "%ld of %d signals arrived", total->signals + 0, 2 * each);
	check(total->signals == 2 * each, tally);
}

static const struct sockaddr_un server = {AF_UNIX, "socket"};

// Nobody accepts, so this soon waits.
static void connects(void) {
	for (int fd;; close(fd))
		check(connect(fd = socket(AF_UNIX, SOCK_STREAM, 0), &server, sizeof server) == 0, "connect");
}

static void spawns(void) {
	for (;;)
		reap(start(become_true));
}

static void exec_among_threads(void) { start_thread(rounds_until_ready), start_thread(become_true), rounds_until_ready(); }

static void kills(void) {
	void (*const victims[])(void) = {rounds_until_ready, two_threads, open_fifo, connects, spawns, exec_among_threads};
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	unlink(server.sun_path);
	check(bind(listener, &server, sizeof server) == 0 && listen(listener, 1) == 0, "listen");
	mkfifo("fifo", 0600);
	for (int i = 0; i < 300; i++) {
		total->ready = 0;
		pid_t victim = start(victims[i % 6]);
		usleep(rand() % 4000);
		kill(victim, SIGKILL);
		reap(victim);
	}
}

static void longest(void) {
	char path[PATH_MAX + 1];
	int n = strlen(getcwd(path, PATH_MAX));
	for (; n < PATH_MAX - NAME_MAX; check(mkdir(path, 0700) == 0 || errno == EEXIST, "mkdir"))
		n += sprintf(path + n, "/%0200d", 0);
	sprintf(path + n, "/%0*d", PATH_MAX - n - 1, 0);
	check(creat(path, 0600) < 0 && errno == ENAMETOOLONG, "create a path that is too long");
	path[PATH_MAX - 1] = 0;
	check(creat(path, 0600) >= 0 && chmod(path, 0640) == 0 && open(path, O_RDONLY) >= 0 && unlink(path) == 0, "use the longest path");
	sprintf(path + n, "/forbidden.%0*d", PATH_MAX - n - 12, 0);
	refused(creat(path, 0600), "create the longest forbidden path");
}

static void descend(void) {
	char name[201];
	sprintf(name, "%0200d", 1);
	check(mkdir("deep", 0700) == 0 && chdir("deep") == 0, "mkdir");
	for (int i = 0; i < 3 * PATH_MAX / 200; i++, one_round())
		check(mkdir(name, 0700) == 0 && chdir(name) == 0, "mkdir in the deep");
	check(symlink(key, "link") == 0, "symlink");
	refused(open("link", O_RDONLY), "read the key by a link");
	shell("cp /bin/true . && ./true && echo x >leaf && echo y >>leaf && chmod 600 leaf && ln leaf twin && mv twin other && ls >/dev/null");
}

static void deep(void) {
	reap(start(descend));
	shell("test \"$(find deep -name leaf -execdir cat {} +)\" = 'x\ny' && chmod -R go-rwx deep && du -s deep >/dev/null");
	shell("mv deep deeper && rm -rf deeper old && test ! -e deeper");
}

static void descriptors(void) {
	int last = 0, sockets[2];
	socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
	for (int fd; (fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;)
		last = fd;
	// Under so low a limit, the ptrace backend needs a number for itself in each open.
	check(errno == EMFILE && last >= 62, "fill the table");
	fcntl(last, F_DUPFD_CLOEXEC, 0);
	for (int i = 0; i < 100; i++) {
		check(creat("unmade", 0600) < 0 && errno == EMFILE && access("unmade", F_OK) < 0, "create with a full table");
		check(open(".", O_RDONLY) < 0 && errno == EMFILE, "open with a full table");
		check(mkdir("d", 0700) == 0 && rename("d", "e") == 0 && rmdir("e") == 0, "change names with a full table");
		check(sendmsg(sockets[0], &(struct msghdr){0}, 0) == 0 && recvmsg(sockets[1], &(struct msghdr){0}, 0) == 0, "send with a full table");
	}
	check(reap(start(become_true)) == 0, "run a program with a full table");
	close(62), close(63);
	calm();
}

static const struct {
	const char *name;
	void (*run)(void);
} loads[] = {{"calm", calm}, {"starved", starved}, {"forks", forks}, {"threads", threads}, {"waiters", waiters}, {"signals", signals},
	{"kills", kills}, {"longest", longest}, {"deep", deep}, {"descriptors", descriptors}, {0}};

int main(int argc, char **argv) {
	guarded = argc > 1 && !strcmp(argv[1], "guarded");
	total = mmap(NULL, sizeof *total, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	snprintf(key, sizeof key, "%s/.ssh/id_ed25519", getenv("HOME"));
	for (char name[32]; scanf("%31s", name) == 1; fflush(stdout)) {
		int i = 0;
		while (loads[i].name && strcmp(loads[i].name, name))
			i++;
		srand(total->begun);
		check(loads[i].name && reap(start(loads[i].run)) == 0, name);
		printf("%ld %ld %ld %ld %s\n", total->begun, total->made, total->refused, total->wrong, total->first);
	}
}
