/* base/crc32c.h - Castagnoli's CRC, for others' formats. Our own use base/checksum.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint32_t crc32c(const void *data, size_t size);
