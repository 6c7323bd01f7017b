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
    }

    int on_crop(const cv::Mat &crop) {
        std::vector<cv::Mat> tensors;
        net.setInput(cv::dnn::blobFromImage(crop, 1 / 255.0, {32, 32}));
        net.forward(tensors, outputs);
        std::vector<plausi_input> inputs;
        for (const cv::Mat &tensor : tensors) inputs.push_back({tensor.data, tensor.total(), PLAUSI_FLOAT32});
        const plausi_verdict verdict = plausi_check(&monitor, inputs.data(), inputs.size());
        return verdict.accepted ? verdict.class_id : -1;
    }

private:
    cv::dnn::Net net;
    std::vector<std::string> outputs;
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
