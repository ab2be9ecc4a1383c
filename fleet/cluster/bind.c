// Preloaded into a node's Ray: a TCP socket that asks for every address of the machine gets only IP.
//
// Defined by binding.py: IP, as a number.
#define _DEFAULT_SOURCE
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_stream(int socket) {
    int type = 0;
    socklen_t size = sizeof type;
    return getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

int bind(int socket, const struct sockaddr* wanted, socklen_t size) {
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (size >= sizeof four && wanted->sa_family == AF_INET && is_stream(socket)) {
        four = *(const struct sockaddr_in*)wanted;
        if (four.sin_addr.s_addr == htonl(INADDR_ANY)) four.sin_addr.s_addr = htonl(IP);
        return syscall(SYS_bind, socket, &four, sizeof four);
    }
    // gRPC serves IPv4 through an IPv6 socket, which takes the address as ::ffff:IP.
    if (size >= sizeof six && wanted->sa_family == AF_INET6 && is_stream(socket)) {
        six = *(const struct sockaddr_in6*)wanted;
        if (IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr)) {
            six.sin6_addr.s6_addr16[5] = 0xFFFF;
            six.sin6_addr.s6_addr32[3] = htonl(IP);
        }
        return syscall(SYS_bind, socket, &six, sizeof six);
    }
    return syscall(SYS_bind, socket, wanted, size);
}
