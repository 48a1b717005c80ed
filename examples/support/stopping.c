#include "stopping.h"

#include "progress.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t is_asked;

void outlive_output(void) {
    signal(SIGPIPE, SIG_IGN);
    /* The next file to be opened would take a closed descriptor, and get what is printed. */
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

/* Shells, make and timeout pass signals on, so one may arrive twice. Only a later Ctrl-C is a
 * person who will not wait. */
static void ask_for_stop(int number) {
    const double seconds_of_an_echo = 0.25;
    static double first_asked;
    if (!is_asked) {
        first_asked = seconds_now();
    } else if (number == SIGINT && seconds_now() - first_asked > seconds_of_an_echo) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
    is_asked = true;
}

void defer_stops(void) {
    struct sigaction action = {.sa_handler = ask_for_stop}, on_hangup;
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN) /* nohup */
        sigaction(SIGHUP, &action, NULL);
}

bool is_stopping(void) { return is_asked; }
