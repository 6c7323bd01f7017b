// A node that classifies traffic signs with OpenCV's DNN module. It reads crops from its input, as binary PPM images.
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include <opencv2/dnn.hpp>

#include "plausi_file.h"

class Node {
public:
    Node() {
        net = cv::dnn::readNetFromONNX("signs-tapped.onnx");
        const auto status = plausi_load(&monitor, plausi_file, sizeof plausi_file, scratch, PLAUSI_FILE_SCRATCH_FLOATS);
        if (status != PLAUSI_LOADED) throw std::runtime_error(plausi_status_message(status));
        for (size_t t = 0; t < monitor.tensor_count; t++) {
            outputs.emplace_back(monitor.tensors[t].name.bytes, monitor.tensors[t].name.size);
        }
        cv::Mat probe(std::vector<int>{1, 3, 32, 32}, CV_32F);
        if (!plausi_probe(&monitor, probe.data, probe.total(), PLAUSI_FLOAT32)) {
            throw std::runtime_error("the monitor is for an input of another size");
        }
        const std::vector<plausi_input> inputs = run(probe);
        plausi_text name;
        if (!plausi_verify(&monitor, inputs.data(), inputs.size(), &name)) {
            throw std::runtime_error("not the monitor's model: " + std::string(name.bytes, name.size) + " differs");
        }
    }

    int on_crop(const cv::Mat &crop) {
        const std::vector<plausi_input> inputs = run(cv::dnn::blobFromImage(crop, 1 / 255.0, {32, 32}));
        const plausi_verdict verdict = plausi_check(&monitor, inputs.data(), inputs.size());
        return verdict.accepted ? verdict.class_id : -1;
    }

private:
    // The inputs point into `tensors`, so they last until the next run.
    std::vector<plausi_input> run(const cv::Mat &input) {
        net.setInput(input);
        net.forward(tensors, outputs);
        std::vector<plausi_input> inputs;
        for (const cv::Mat &tensor : tensors) inputs.push_back({tensor.data, tensor.total(), PLAUSI_FLOAT32});
        return inputs;
    }

    cv::dnn::Net net;
    std::vector<std::string> outputs;
    std::vector<cv::Mat> tensors;
    plausi_monitor monitor;
    float scratch[PLAUSI_FILE_SCRATCH_FLOATS];
};

int main() {
    Node node;
    std::string magic;
    for (int width, height, white; std::cin >> magic >> width >> height >> white && std::cin.get();) {
        cv::Mat rgb(height, width, CV_8UC3);
        if (!std::cin.read(rgb.ptr<char>(), rgb.total() * 3)) throw std::runtime_error("the last image is cut short");
        std::cout << node.on_crop(rgb) << '\n';
    }
}
