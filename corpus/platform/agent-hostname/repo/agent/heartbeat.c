#include <stdint.h>
#include <string.h>
#include <time.h>

#include "transport.h"

struct heartbeat {
    uint64_t sent_at;
    char host[32];
};

int send_heartbeat(struct transport *transport, const char *host)
{
    struct heartbeat beat = {0};

    beat.sent_at = (uint64_t)time(NULL);
    strcpy(beat.host, host);
    return transport_send(transport, &beat, sizeof beat);
}
