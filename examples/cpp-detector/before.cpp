// A node that finds road users with YOLOX and OpenCV's DNN module. It reads frames from its input, as binary PPM
// images, and prints a line for each box: the frame's number, x, y, width, height, class and confidence.
// usage: NODE [SIDE]    SIDE is that of the model's input
#include <algorithm>
#include <cmath>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include <opencv2/dnn.hpp>
#include <opencv2/imgproc.hpp>

struct Box {
    cv::Rect2d place;
    float confidence;
    int class_id;
};

class Node {
public:
    explicit Node(int side) : side(side) {
        net = cv::dnn::readNetFromONNX("road.onnx");
        outputs.push_back("output");
    }

    // Gives boxes in the frame's pixels.
    std::vector<Box> on_frame(const cv::Mat &bgr) {
        const double scale = std::min(double(side) / bgr.cols, double(side) / bgr.rows);
        const cv::Size size(bgr.cols * scale, bgr.rows * scale);
        cv::Mat letterbox(side, side, CV_8UC3, cv::Scalar::all(114));
        cv::resize(bgr, letterbox(cv::Rect({}, size)), size);
        const std::vector<cv::Mat> tensors = run(cv::dnn::blobFromImage(letterbox));
        std::vector<Box> boxes = suppressed(decoded(tensors[0]), scale);
        for (Box &box : boxes) {
            const cv::Rect2d in_frame(box.place.tl() / scale, box.place.br() / scale);
            box.place = in_frame & cv::Rect2d(0, 0, bgr.cols, bgr.rows);
        }
        return boxes;
    }

private:
    std::vector<cv::Mat> run(const cv::Mat &input) {
        std::vector<cv::Mat> tensors;
        net.setInput(input);
        net.forward(tensors, outputs);
        return tensors;
    }

    // The output has a row for each cell of each stride: four numbers for the box, the objectness, and the classes.
    std::vector<Box> decoded(const cv::Mat &output) const {
        std::vector<Box> boxes;
        const int rows = output.size[1], columns = output.size[2];
        for (int stride = 8, row = 0; row < rows && stride <= side; stride *= 2) {
            const int cells = side / stride;
            for (int cell = 0; cell < cells * cells && row < rows; cell++, row++) {
                const float *v = output.ptr<float>(0, row), *best = std::max_element(v + 5, v + columns);
                if (v[4] * *best < 0.1F) continue;
                const cv::Point2d centre((v[0] + cell % cells) * stride, (v[1] + cell / cells) * stride);
                const cv::Point2d half(std::exp(v[2]) * stride / 2, std::exp(v[3]) * stride / 2);
                boxes.push_back({{centre - half, centre + half}, v[4] * *best, int(best - (v + 5))});
            }
        }
        return boxes;
    }

    // YOLOX's NMS works across classes, and adds a pixel of the frame to each width and height.
    static std::vector<Box> suppressed(const std::vector<Box> &candidates, double pixel) {
        std::vector<cv::Rect2d> places;
        std::vector<float> confidences;
        for (const Box &box : candidates) {
            places.push_back(box.place + cv::Size2d(pixel, pixel));
            confidences.push_back(box.confidence);
        }
        std::vector<int> kept;
        cv::dnn::NMSBoxes(places, confidences, 0, 0.45F, kept);
        std::vector<Box> boxes;
        for (const int index : kept) boxes.push_back(candidates[index]);
        return boxes;
    }

    int side;
    cv::dnn::Net net;
    std::vector<std::string> outputs;
};

int main(int count, char **arguments) {
    Node node(count > 1 ? std::stoi(arguments[1]) : 416);
    std::string magic;
    int width, height, white;
    for (int number = 0; std::cin >> magic >> width >> height >> white && std::cin.get(); number++) {
        cv::Mat frame(height, width, CV_8UC3);
        if (!std::cin.read(frame.ptr<char>(), frame.total() * 3)) throw std::runtime_error("an image is cut short");
        cv::cvtColor(frame, frame, cv::COLOR_RGB2BGR);
        for (const auto &[place, confidence, class_id] : node.on_frame(frame)) {
            std::cout << number << ' ' << place.x << ' ' << place.y << ' ' << place.width << ' ' << place.height << ' '
                      << class_id << ' ' << confidence << '\n';
        }
    }
}
