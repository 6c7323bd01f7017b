// A C++ node that loads a monitor at run time, as docs/c.md shows.
#include <fstream>
#include <iostream>
#include <iterator>
#include <limits>
#include <vector>

#include "plausi.h"

int main(int, char **arguments) {
    std::ifstream stream(arguments[1], std::ios::binary);
    const std::vector<char> file(std::istreambuf_iterator<char>(stream), {});
    std::vector<float> scratch(PLAUSI_ADAPTED_SCRATCH_FLOATS(4096U, 4096U, 1000U));
    plausi_monitor monitor;
    if (plausi_load(&monitor, file.data(), file.size(), scratch.data(), scratch.size()) != PLAUSI_LOADED) {
        return 1;
    }
    std::vector<float> values(65536, 1.0F);
    std::vector<plausi_input> inputs;
    for (size_t t = 0; t < monitor.tensor_count; t++) {
        inputs.push_back({values.data(), monitor.tensors[t].count, PLAUSI_FLOAT32});
    }
    std::cout << plausi_reason_name(plausi_check(&monitor, inputs.data(), inputs.size()).reason) << '\n';
    values[monitor.tensors[0].count] = std::numeric_limits<float>::quiet_NaN();
    std::cout << plausi_reason_name(plausi_check(&monitor, inputs.data(), inputs.size()).reason) << '\n';
}
