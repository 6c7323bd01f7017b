// A node that finds road users with YOLOX and OpenCV's DNN module. It reads frames from its input, as binary PPM
// images, and prints a line for each box: the frame's number, x, y, width, height, class and confidence.
// With plausi, it drops rejected boxes, and gives each of the others its probability in place of its confidence.
// usage: NODE [SIDE]    SIDE is that of the model's input
#include <algorithm>
#include <cmath>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include <opencv2/dnn.hpp>
#include <opencv2/imgproc.hpp>

#include "plausi_file.h"

struct Box {
    cv::Rect2d place;
    float confidence;
    int class_id;
};

class Node {
public:
    explicit Node(int side) : side(side) {
        net = cv::dnn::readNetFromONNX("road-tapped.onnx");
        outputs.push_back("output");
        const plausi_status status = plausi_load_detector(&monitor, plausi_file, sizeof plausi_file);
        if (status != PLAUSI_LOADED) throw std::runtime_error(plausi_status_message(status));
        for (size_t t = 0; t < monitor.map_count; t++) {
            outputs.emplace_back(monitor.maps[t].name.bytes, monitor.maps[t].name.size);
        }
        verify();
    }

    // Gives boxes in the frame's pixels.
    std::vector<Box> on_frame(const cv::Mat &bgr) {
        const double scale = std::min(double(side) / bgr.cols, double(side) / bgr.rows);
        const cv::Size size(bgr.cols * scale, bgr.rows * scale);
        cv::Mat letterbox(side, side, CV_8UC3, cv::Scalar::all(114));
        cv::resize(bgr, letterbox(cv::Rect({}, size)), size);
        const std::vector<cv::Mat> tensors = run(cv::dnn::blobFromImage(letterbox));
        std::vector<Box> boxes = suppressed(decoded(tensors[0]), scale);
        boxes = accepted(boxes, maps_of(tensors));
        for (Box &box : boxes) {
            const cv::Rect2d in_frame(box.place.tl() / scale, box.place.br() / scale);
            box.place = in_frame & cv::Rect2d(0, 0, bgr.cols, bgr.rows);
        }
        return boxes;
    }

private:
    void verify() {
        cv::Mat probe(std::vector<int>{1, 3, side, side}, CV_32F);
        if (!plausi_probe_detector(&monitor, probe.data, probe.total(), PLAUSI_FLOAT32)) {
            throw std::runtime_error("the monitor is for an input of another size");
        }
        const std::vector<cv::Mat> tensors = run(probe);
        const std::vector<plausi_input> maps = maps_of(tensors);
        plausi_text name;
        if (!plausi_verify_detector(&monitor, maps.data(), maps.size(), &name)) {
            throw std::runtime_error("not the monitor's model: " + std::string(name.bytes, name.size) + " differs");
        }
    }

    static std::vector<plausi_input> maps_of(const std::vector<cv::Mat> &tensors) {
        std::vector<plausi_input> maps;
        for (size_t t = 1; t < tensors.size(); t++) {
            maps.push_back({tensors[t].data, tensors[t].total(), PLAUSI_FLOAT32});
        }
        return maps;
    }

    std::vector<Box> accepted(const std::vector<Box> &boxes, const std::vector<plausi_input> &maps) const {
        std::vector<plausi_box> given;
        for (const Box &box : boxes) {
            const cv::Rect2f place = box.place;
            given.push_back({place.x, place.y, place.width, place.height, box.confidence, box.class_id});
        }
        std::vector<plausi_box_verdict> verdicts(given.size());
        plausi_check_boxes(&monitor, maps.data(), maps.size(), given.data(), given.size(), verdicts.data());
        std::vector<Box> kept;
        for (size_t i = 0; i < boxes.size(); i++) {
            if (verdicts[i].accepted) kept.push_back({boxes[i].place, verdicts[i].probability, boxes[i].class_id});
        }
        return kept;
    }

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
    plausi_detector monitor;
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
