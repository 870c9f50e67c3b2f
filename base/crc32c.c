#include "base/crc32c.h"

#include <pthread.h>

#define POLYNOMIAL 0x82f63b78U /* with its bits reversed */
#define STRIDE 8

/* [k][b] is what the byte b adds to the remainder when k more bytes follow it. So the look-ups for
 * a stride of bytes do not wait for each other. */
static uint32_t remainders[STRIDE][256];

static void fill_remainders(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;

        for (int following = 0; following < STRIDE; following++) {
            for (int bit = 0; bit < 8; bit++)
                remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? POLYNOMIAL : 0);
            remainders[following][byte] = remainder;
        }
    }
}

static uint32_t add_stride(uint32_t crc, const uint8_t *bytes)
{
    return remainders[7][bytes[0] ^ (crc & 0xff)] ^ remainders[6][bytes[1] ^ ((crc >> 8) & 0xff)] ^
           remainders[5][bytes[2] ^ ((crc >> 16) & 0xff)] ^ remainders[4][bytes[3] ^ (crc >> 24)] ^
           remainders[3][bytes[4]] ^ remainders[2][bytes[5]] ^ remainders[1][bytes[6]] ^
           remainders[0][bytes[7]];
}

uint32_t crc32c(const void *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const uint8_t *bytes = data;
    uint32_t crc = UINT32_MAX;
    size_t done = 0;

    pthread_once(&once, fill_remainders);
    for (; size - done >= STRIDE; done += STRIDE)
        crc = add_stride(crc, bytes + done);
    for (; done < size; done++)
        crc = (crc >> 8) ^ remainders[0][bytes[done] ^ (crc & 0xff)];
    return ~crc;
}
