#include "base/crc32c.h"

#include "tests/support/test.h"

/* The customary check value, and those of iSCSI (RFC 3720, B.4). */
START_TEST(the_published_values_come_out)
{
    uint8_t bytes[32] = {0};

    ck_assert_uint_eq(crc32c("", 0), 0);
    ck_assert_uint_eq(crc32c("123456789", 9), 0xe3069283);
    ck_assert_uint_eq(crc32c(bytes, sizeof bytes), 0x8a9136aa);

    memset(bytes, 0xff, sizeof bytes);
    ck_assert_uint_eq(crc32c(bytes, sizeof bytes), 0x62a8ab43);

    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    ck_assert_uint_eq(crc32c(bytes, sizeof bytes), 0x46dd794e);
}
END_TEST

START_TEST(every_length_agrees_with_long_division)
{
    uint32_t remainder = UINT32_MAX;
    uint8_t bytes[41];

    for (size_t size = 1; size < sizeof bytes; size++) {
        bytes[size] = (uint8_t)(size * 157);
        remainder ^= bytes[size];
        for (int bit = 0; bit < 8; bit++)
            remainder = (remainder >> 1) ^ ((remainder & 1) * 0x82f63b78U);
        ck_assert_uint_eq(crc32c(bytes + 1, size), ~remainder);
    }
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, the_published_values_come_out);
    tcase_add_test(cases, every_length_agrees_with_long_division);
}
