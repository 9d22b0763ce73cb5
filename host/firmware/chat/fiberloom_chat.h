/* A chat with the model in an image, over a serial line. SPDX-License-Identifier: Apache-2.0
 *
 * A person at any terminal and the `fiberloom chat` command share the one line. It needs no heap,
 * no global variable and no floating point.
 */
#ifndef FIBERLOOM_CHAT_H
#define FIBERLOOM_CHAT_H

#include "fiberloom_driver.h"
#include "fiberloom_protocol.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What `receive` gives in place of a byte: none has come, or none ever will. */
#define FIBERLOOM_NOTHING (-1)
#define FIBERLOOM_HUNG_UP (-2)

/* What a board provides. Each hook gets `port.context`. The last two may be NULL. */
struct fiberloom_board {
    /* `now` counts the cycles that a reply is timed in. A sleep is for at most a millisecond. */
    struct fiberloom_port port;
    uint32_t ticks_per_second;
    /* The image lies at its start. The chat works in its last FIBERLOOM_CHAT_SCRATCH_BYTES. */
    struct fiberloom_memory memory;
    /* The next byte from the serial line. It never waits. */
    int (*receive)(void *context);
    /* It may wait for room. */
    void (*send)(void *context, uint8_t byte);
    /* Copies image.bin to `memory`, and returns NULL, or else a few words on why it could not.
     * Without this hook the image must be there already. */
    const char *(*load)(void *context, const struct fiberloom_memory *memory);
    /* For a simulation that has filled the memory itself. It returns true, and the CRC that it
     * found between the image's header and its table. That stands in for the processor's own pass
     * over the file, and the sample token is left out. */
    bool (*preloaded)(void *context, uint32_t *crc);
};

/* Tests the board and the image, then chats. It returns only after FIBERLOOM_HUNG_UP. */
void fiberloom_chat(const struct fiberloom_board *board);

#ifdef __cplusplus
}
#endif

#endif
