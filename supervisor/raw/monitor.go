package raw

/*
#cgo LDFLAGS: -Wl,--wrap=pthread_create
#include <pthread.h>
#include <sys/prctl.h>

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

// Go's monitor, the first thread that it starts, naps for 20 µs at a time while
// calls are under way, and pushes the tree off its CPU each time. With this slack
// it naps longer. The other threads must not: they nap while they look for work.
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg) {
	static int usual = -1;
	int own = prctl(PR_GET_TIMERSLACK), first = usual < 0;
	if (first)
		usual = own;
	prctl(PR_SET_TIMERSLACK, first ? 2000000 : usual); // also where the monitor starts it
	int err = __real_pthread_create(thread, attr, run, arg);
	prctl(PR_SET_TIMERSLACK, own);
	return err;
}
*/
import "C"
