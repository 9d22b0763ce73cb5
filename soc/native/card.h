// An SDHC card in SPI mode, with the commands that a reader needs. It keeps no time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

class Card {
public:
    // With no bytes, the slot is empty.
    Card(const uint8_t* bytes, size_t size) : bytes_(bytes), blocks_(size / BLOCK_BYTES) {}

    // Takes the levels of the host's three pins, and gives that of the card's one.
    bool step(bool clock, bool deselected, bool input) {
        const bool rose = clock && !clock_, fell = clock_ && !clock;
        clock_ = clock;
        // LiteX deselects the card after every byte, so the next byte of an answer must wait.
        if (deselected || !blocks_) return bits_ = 0, true;
        if (rose) {
            in_ = in_ << 1 | input, ++bits_;
        } else if (fell && bits_ < 8) {
            out_ = out_ << 1 | 1;
        } else if (fell) {
            bits_ = 0, out_ = exchange(in_);
        }
        return out_ >> 7;
    }

private:
    static constexpr size_t BLOCK_BYTES = 512, COMMAND_BYTES = 6;
    static constexpr uint8_t IDLE_BYTE = 0xff, START_OF_BLOCK = 0xfe, OUT_OF_RANGE = 0x08;
    enum Command { RESET = 0, VOLTAGE = 8, STOP = 12, READ = 17, STREAM = 18, START = 41, APP = 55 };
    enum Status : uint8_t { READY = 0, ASLEEP = 1, ILLEGAL = 4 };

    uint8_t exchange(uint8_t byte) {
        if (!command_.empty() || byte >> 6 == 1) command_.push_back(byte);
        if (command_.size() == COMMAND_BYTES) obey(), command_.clear();
        if (answer_.empty() && streaming_) queue_block();
        if (answer_.empty()) return IDLE_BYTE;
        byte = answer_.front();
        answer_.pop_front();
        return byte;
    }

    void obey() {
        const int command = command_[0] & 0x3f;
        if (command == RESET) started_ = false;
        if (command == START && previous_ == APP) started_ = true;
        previous_ = command, streaming_ = false;
        answer_ = {IDLE_BYTE, started_ ? READY : ASLEEP};
        if (command == VOLTAGE) {
            answer_.insert(answer_.end(), &command_[1], &command_[5]);
        } else if (started_ && (command == READ || command == STREAM)) {
            block_ = uint32_t(command_[1]) << 24 | command_[2] << 16 | command_[3] << 8 | command_[4];
            streaming_ = command == STREAM;
            queue_block();
        } else if (command != RESET && command != STOP && command != START && command != APP) {
            answer_.back() |= ILLEGAL;
        }
    }

    // A host in SPI mode need not check the two bytes of CRC, and LiteX's does not.
    void queue_block() {
        if (block_ >= blocks_) return answer_.push_back(OUT_OF_RANGE);
        const uint8_t* first = bytes_ + BLOCK_BYTES * block_++;
        answer_.insert(answer_.end(), {IDLE_BYTE, START_OF_BLOCK});
        answer_.insert(answer_.end(), first, first + BLOCK_BYTES);
        answer_.insert(answer_.end(), {0, 0});
    }

    const uint8_t* const bytes_;
    const size_t blocks_;
    size_t block_ = 0;
    bool clock_ = false, started_ = false, streaming_ = false;
    int bits_ = 0, previous_ = RESET;
    uint8_t in_ = 0, out_ = IDLE_BYTE;
    std::vector<uint8_t> command_;
    std::deque<uint8_t> answer_;
};
