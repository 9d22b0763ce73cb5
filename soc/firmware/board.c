/* The chat firmware's port to the LiteX SoC. The compiler's command line gives the addresses.
 *
 * The processor has no data cache and does one access at a time, so nothing here cleans,
 * invalidates or fences. The BIOS has copied this program and the image from the SD card.
 */
#include "fiberloom_chat.h"
#include "fiberloom_model.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_RECEIVED 2u
#define PATIENCE_SECONDS 10u

/* What the ROM of a simulation says of the DRAM that it found loaded. */
struct loaded {
    bool already;
    uint32_t crc;
};

void start(void);
void run(uint32_t preloaded, uint32_t crc);

static uint32_t read_register(void *context, uint32_t offset)
{
    (void)context;
    return REGISTER(ENGINE + offset);
}

static void write_register(void *context, uint32_t offset, uint32_t value)
{
    (void)context;
    REGISTER(ENGINE + offset) = value;
}

/* LiteX's timer counts down. */
static inline uint32_t now(void *context)
{
    (void)context;
    REGISTER(TIMER0_UPDATE_VALUE) = 1u;
    return ~REGISTER(TIMER0_VALUE);
}

/* This loop stays in the instruction cache, and so leaves the DRAM to the engine. */
static void sleep(void *context, uint32_t ticks)
{
    const uint32_t began = now(context);
    while (!REGISTER(ENGINE_EV_STATUS) && now(context) - began < ticks) {
    }
}

static int receive(void *context)
{
    (void)context;
    if (REGISTER(UART_RXEMPTY))
        return FIBERLOOM_NOTHING;
    const int byte = (int)REGISTER(UART_RXTX);
    REGISTER(UART_EV_PENDING) = UART_RECEIVED; /* This takes the byte off the queue. */
    return byte;
}

static void send(void *context, uint8_t byte)
{
    (void)context;
    while (REGISTER(UART_TXFULL)) {
    }
    REGISTER(UART_RXTX) = byte;
}

static bool was_preloaded(void *context, uint32_t *crc)
{
    const struct loaded *loaded = context;
    *crc = loaded->crc;
    return loaded->already;
}

/* The BIOS checks nothing that it copies. The last word before the image is this program's CRC. */
static void halt_if_damaged(void)
{
    const uint32_t *words = (const uint32_t *)DRAM_BASE;
    const size_t count = (IMAGE_BASE - DRAM_BASE) / sizeof *words - 1u;

    if (fiberloom_crc_words(0, words, count) == words[count])
        return;
    for (const char *text = "\r\nfirmware: FAILED, it is damaged; load it again\r\n"; *text; text++)
        send(NULL, (uint8_t)*text);
    for (;;) {
    }
}

/* The BIOS gives 0 for both arguments. */
void run(uint32_t preloaded, uint32_t crc)
{
    struct loaded loaded = {preloaded != 0u, crc};
    const struct fiberloom_board board = {
        .port = {
            .context = &loaded,
            .timeout = PATIENCE_SECONDS * HERTZ,
            .read = read_register,
            .write = write_register,
            .now = now,
            .sleep = sleep,
        },
        .ticks_per_second = HERTZ,
        .memory = {(void *)IMAGE_BASE, IMAGE_BASE, IMAGE_ROOM},
        .receive = receive,
        .send = send,
        .preloaded = was_preloaded,
    };

    if (!preloaded)
        halt_if_damaged();
    REGISTER(TIMER0_EN) = 0u;
    REGISTER(TIMER0_LOAD) = REGISTER(TIMER0_RELOAD) = UINT32_MAX;
    REGISTER(TIMER0_EN) = 1u;
    fiberloom_chat(&board);
}

/* The stack has all of the SRAM, and there are no other variables. */
__attribute__((naked, section(".start"))) void start(void)
{
    __asm__("la sp, stack_top\ntail run");
}

/* The compiler calls these two for itself. */
void *memset(void *to, int value, size_t bytes)
{
    for (volatile uint8_t *at = to; bytes--;)
        *at++ = (uint8_t)value;
    return to;
}

void *memcpy(void *to, const void *from, size_t bytes)
{
    const uint8_t *source = from;
    for (volatile uint8_t *at = to; bytes--;)
        *at++ = *source++;
    return to;
}
