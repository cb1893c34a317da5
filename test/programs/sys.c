// sys makes raw system calls and prints what each returned.
//
//	sys NR ARG... [';' NR ARG...]...
//
// An ARG is a number, =TEXT for a string, #HEX for bytes, or $N for the result
// of call N. In place of NR, "i386:NR" uses the 32-bit entry, "cat" prints what
// a descriptor holds, and "describe" prints what it is.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static long results[4096];

// low returns memory that a 32-bit call can address.
static char *low(size_t size) {
	static char *next;
	if (!next)
		next = mmap((void *)0x50000000, 1 << 24, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); // past the heap, which starts anywhere in the first gigabyte
	char *p = next;
	next += (size + 263) & ~7UL;
	return p;
}

static long parse(const char *word) {
	char *p;
	switch (word[0]) {
	case '=':
		return (long)strcpy(low(strlen(word)), word + 1);
	case '$':
		return results[atoi(word + 1)];
	case '#':
		p = low(strlen(word));
		for (int i = 0; sscanf(word + 1 + 2 * i, "%2hhx", p + i) == 1; i++) {}
		return (long)p;
	}
	return strtol(word, NULL, 0);
}

static long foreign(long nr, long *a) {
	long result = -ENOSYS;
#ifdef __x86_64__
	__asm__ volatile("int $0x80" : "=a"(result) : "a"(nr), "b"(a[0]), "c"(a[1]), "d"(a[2]) : "memory");
#endif
	errno = -(int)result;
	return (int)result < 0 ? -1 : (int)result;
}

static long cat(int fd) {
	char data[256];
	long n = read(fd, data, sizeof data);
	if (n > 0)
		fwrite(data, 1, n, stdout);
	return n;
}

static long describe(int fd) {
	struct stat s;
	if (fstat(fd, &s) < 0)
		return -1;
	// O_NOFOLLOW shows in F_GETFL, though it means nothing once a file is open.
	// A deleted file that only O_PATH holds may have a name in the snapshots.
	int links = fcntl(fd, F_GETFL) & O_PATH && S_ISREG(s.st_mode) && !s.st_nlink ? 1 : s.st_nlink;
	printf("mode %o links %d size %ld flags %o cloexec %d ", s.st_mode, links, S_ISREG(s.st_mode) ? s.st_size : 0,
	       fcntl(fd, F_GETFL) & ~O_NOFOLLOW, fcntl(fd, F_GETFD));
	return 0;
}

int main(int argc, char **argv) {
	for (int i = 1, n = 0; i < argc; i++, n++) {
		const char *name = argv[i++];
		long a[6] = {0};
		for (int k = 0; i < argc && strcmp(argv[i], ";") != 0; i++)
			a[k++] = parse(argv[i]);
		if (strcmp(name, "cat") == 0)
			results[n] = cat(a[0]);
		else if (strcmp(name, "describe") == 0)
			results[n] = describe(a[0]);
		else if (strncmp(name, "i386:", 5) == 0)
			results[n] = foreign(atoi(name + 5), a);
		else
			results[n] = syscall(atol(name), a[0], a[1], a[2], a[3], a[4], a[5]);
		if (results[n] == -1)
			printf("%s\n", strerrorname_np(errno));
		else
			printf("%ld\n", results[n]);
		fflush(stdout);
	}
}
