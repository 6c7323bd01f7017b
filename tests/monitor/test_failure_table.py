"""The tests of each row of the failure table in docs/limits.md."""

from pathlib import Path

HERE = Path(__file__).parent
TESTS = {
    "The monitor file is damaged, cut or too new, or fails its self-test": [
        "format/test_format.py::test_any_changed_byte_is_refused",
        "format/test_format.py::test_any_cut_and_any_addition_is_refused",
        "format/test_format.py::test_a_newer_version_is_refused_by_name",
        "format/test_format.py::test_a_failed_self_test_is_refused",
    ],
    "The model is not the one of the export": [
        "test_attach.py::test_another_model_is_refused",
    ],
    "The provider computes something else for the probe image": [
        "backend/test_checked_model.py::test_a_runtime_that_computes_something_else_is_refused",
    ],
    "The provider is missing or does not start": [
        "backend/test_backend.py::test_options_that_cannot_be_met_are_refused",
        "backend/test_backend.py::test_a_provider_that_does_not_start_is_not_replaced",
    ],
    "The provider or delegate takes no node of the model": [
        "backend/test_backend.py::test_a_provider_that_takes_no_node_is_refused",
        "backend/test_backend.py::test_a_delegate_that_takes_no_node_is_refused",
    ],
    "Your own preprocessing or model is not the monitor's": [
        "test_guard.py::test_a_wrong_preprocessing_is_refused_with_its_cause",
        "test_guard.py::test_a_model_that_scales_again_or_lacks_the_taps_is_refused",
    ],
    "Your own decoding of boxes is wrong": [
        "test_box_forms.py::test_verify_passes_each_familys_decoding_and_refuses_each_mistake",
    ],
    "A `Guard` was not verified, or failed `verify`": [
        "test_guard.py::test_health_is_unverified_until_verify_passes_and_after_it_fails",
    ],
    "`Guard.boxes` gets another form of box than you named, or class ids from 1": [
        "test_box_forms.py::test_health_notices_another_form_and_names_its_keywords",
        "test_box_forms.py::test_class_ids_from_1_are_not_ok_although_every_box_passes",
    ],
    "The weight files are overwritten after `attach`": [
        "backend/test_checked_model.py::test_writing_over_external_weights_changes_no_verdict",
    ],
    "The compile cache is damaged, or is empty and read-only": [
        "kernel/test_start.py::test_a_damaged_or_foreign_file_is_never_run_and_heals",
        "kernel/test_start.py::test_a_first_start_needs_no_c_compiler_and_no_disk_and_ignores_the_nodes_settings_for_numba",
    ],
    "A crop is empty, of one colour, too large, or of a wrong shape or type": [
        "test_attach.py::test_a_bad_crop_is_rejected_with_its_cause_and_compiles_nothing",
    ],
    "A whole frame is given as a crop, with its `box`": [
        "test_attach.py::test_a_whole_frame_with_a_box_is_rejected_in_place_of_its_crop",
    ],
    "A `Frame`'s size does not fit its buffer, or its array's shape": [
        "image/test_frame.py::test_a_buffer_that_does_not_fit_is_refused",
        "image/test_frame.py::test_a_size_that_contradicts_the_arrays_shape_is_refused",
    ],
    "A tensor holds NaN or infinity, or a tap holds only zeros": [
        "test_check.py::test_one_bad_value_anywhere_is_rejected",
        "test_check.py::test_zeros_and_overflow_are_rejected_under_every_score",
    ],
    "`Guard.boxes` gets no boxes, and a feature map holds NaN or infinity": [
        "../detection/test_frames.py::test_no_boxes_from_maps_that_are_not_finite_are_a_fault_and_no_empty_road",
    ],
    "The runtime raises": [
        "test_attach.py::test_a_backend_exception_is_a_fault_and_the_next_frame_is_judged",
    ],
    "The runtime raises or gives NaN during a confirmed track": [
        "tracking/test_tracker.py::test_a_fault_ends_a_confirmed_track_at_once",
    ],
    "A confirmed track gets an accepted crop of another class": [
        "tracking/test_tracker.py::test_no_rule_reports_a_class_against_an_accepted_crop_of_another",
    ],
    "A confirmed track gets only black or rejected crops": [
        "tracking/test_tracker.py::test_no_track_stays_confirmed_through_a_run_of_crops_that_are_not_accepted",
    ],
    "A box is of a class that the monitor does not judge": [
        "../detection/test_detector.py::test_a_box_of_an_unmonitored_class_passes_in_the_verdict_the_track_and_the_log",
    ],
    "The runtime hangs": [
        "tracking/test_health.py::test_a_model_that_hangs_turns_health_silent_for_another_thread",
    ],
    "The process crashes": [
        "log/check_log_kill.py::test_after_each_of_100_kills_every_record_older_than_a_second_is_read_and_no_wrong_one",
    ],
    "Two boxes of a frame have one id": [
        "tracking/test_tracker.py::test_boxes_of_one_frame_with_one_id_share_no_track",
    ],
    "A stamp is missing or NaN": [
        "tracking/test_tracker.py::test_a_missing_stamp_resets_no_track",
    ],
    "The stamps are not in seconds": [
        "tracking/test_tracker.py::test_stamps_that_are_not_in_seconds_warn_and_show_in_health",
    ],
    "A camera stops": [
        "tracking/test_health.py::test_dead_cameras_are_named_while_another_lives",
    ],
    "A camera repeats one picture, or gives blank crops": [
        "tracking/test_health.py::test_a_frozen_camera_is_noticed_and_recovers",
        "tracking/test_health.py::test_a_black_picture_under_one_track_id_is_not_ok",
    ],
    "A lens is covered, or a detector's view is lost to fog, darkness or dirt": [
        "tracking/test_sight.py::test_without_an_estimate_the_pixels_show_a_covered_lens_or_a_white_out",
        "../detection/test_visibility.py::test_health_is_blind_for_the_one_camera_in_fog_and_recovers",
    ],
    "The channels are swapped, or the scene is unlike the calibration's": [
        "tracking/test_health.py::test_a_camera_unlike_the_calibration_turns_implausible",
    ],
    "A detector's scene is unlike the fit": [
        "../detection/test_overlooked.py::test_in_an_unfamiliar_scene_the_evidence_weighs_less_and_health_says_so",
    ],
    "The disk is full or stalls": [
        "log/test_log.py::test_a_full_disk_drops_records_and_the_log_says_so_once_it_can",
        "log/test_log.py::test_a_stalled_disk_blocks_no_frame_and_every_drop_is_counted",
    ],
}


def test_each_failure_in_the_table_has_tests_that_exist():
    page = (HERE.parents[1] / "docs/limits.md").read_text(encoding="utf-8")
    rows = page.partition("| Failure |")[2].partition("\n\n")[0].splitlines()[2:]
    assert [row.split("|")[1].strip() for row in rows] == list(TESTS)
    for file, name in (test.split("::") for tests in TESTS.values() for test in tests):
        assert f"def {name}(" in (HERE / file).read_text(encoding="utf-8")
