#include <unistd.h>

#include "transport.h"

int send_heartbeat(struct transport *transport, const char *host);

int main(void)
{
    struct transport *transport = transport_open();
    char host[256] = {0};

    if (transport == NULL)
        return 1;
    if (gethostname(host, sizeof host - 1) != 0)
        return 1;
    while (send_heartbeat(transport, host) == 0)
        sleep(10);
    return 1;
}
