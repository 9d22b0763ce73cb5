// The electric field of charges on the chip, against a background of the opposite sign.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

struct Point {
    float x, y;
};

class Field {
public:
    Field(int width, int height) : across_(cosines(width)), down_(cosines(height)) {
        background_ = charges_ = Table(down_.size(), std::vector<float>(across_.size()));
    }

    void add(Point at, float charge) {
        const int x = at.x / BIN, y = at.y / BIN;
        const float right = at.x / BIN - x, low = at.y / BIN - y;
        for (int row = 0; row < 2; ++row) {
            const float density = charge / (BIN * BIN) * (row ? low : 1 - low);
            charges_[y + row][x] += density * (1 - right);
            charges_[y + row][x + 1] += density * right;
        }
    }

    // The charges so far are in every later solution.
    void keep() { background_ = charges_; }

    // Solves Poisson's equation for the charges, by a cosine transform, and takes them away.
    void solve() {
        Table waves = turned(times(across_, turned(times(down_, charges_))));
        for (size_t v = 0; v < down_.size(); ++v)
            for (size_t u = 0; u < across_.size(); ++u) {
                const float a = PI * u / (BIN * across_.size()), b = PI * v / (BIN * down_.size());
                waves[v][u] = u || v ? waves[v][u] / (a * a + b * b) : 0;
            }
        potential_ = turned(times(turned(across_), turned(times(turned(down_), waves))));
        charges_ = background_;
    }

    // The force on a charge of 1.
    Point push(Point at) const {
        const int x = at.x / BIN, y = at.y / BIN;
        const float right = at.x / BIN - x, low = at.y / BIN - y;
        const auto &a = potential_[y], &b = potential_[y + 1];
        return {((a[x] - a[x + 1]) * (1 - low) + (b[x] - b[x + 1]) * low) / BIN,
                ((a[x] - b[x]) * (1 - right) + (a[x + 1] - b[x + 1]) * right) / BIN};
    }

private:
    using Table = std::vector<std::vector<float>>;
    static constexpr int BIN = 2;  // Tiles from one point of the grid to the next.
    static constexpr float PI = 3.14159265f;

    static Table cosines(int tiles) {
        const int count = tiles / BIN + 2;
        Table table(count);
        for (int wave = 0; wave < count; ++wave)
            for (int at = 0; at < count; ++at) {
                const float size = std::sqrt((wave ? 2.f : 1.f) / count);
                table[wave].push_back(size * std::cos(PI * wave * (at + .5f) / count));
            }
        return table;
    }

    static Table times(const Table& left, const Table& right) {
        Table product(left.size(), std::vector<float>(right[0].size()));
        for (size_t row = 0; row < left.size(); ++row)
            for (size_t inner = 0; inner < right.size(); ++inner)
                for (size_t column = 0; column < right[0].size(); ++column)
                    product[row][column] += left[row][inner] * right[inner][column];
        return product;
    }

    static Table turned(const Table& table) {
        Table result(table[0].size(), std::vector<float>(table.size()));
        for (size_t row = 0; row < table.size(); ++row)
            for (size_t column = 0; column < result.size(); ++column)
                result[column][row] = table[row][column];
        return result;
    }

    Table across_, down_, background_, charges_, potential_;
};
