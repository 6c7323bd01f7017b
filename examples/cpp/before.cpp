// A node that classifies traffic signs with OpenCV's DNN module. It reads crops from its input, as binary PPM images.
#include <algorithm>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include <opencv2/dnn.hpp>

class Node {
public:
    Node() {
        net = cv::dnn::readNetFromONNX("signs.onnx");
        outputs.push_back("logits");
    }

    int on_crop(const cv::Mat &crop) {
        std::vector<cv::Mat> tensors;
        net.setInput(cv::dnn::blobFromImage(crop, 1 / 255.0, {32, 32}));
        net.forward(tensors, outputs);
        const float *logits = tensors[0].ptr<float>();
        return std::max_element(logits, logits + tensors[0].total()) - logits;
    }

private:
    cv::dnn::Net net;
    std::vector<std::string> outputs;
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
