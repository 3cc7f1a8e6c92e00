"""Video files as recorders and phones write them, and as copying spoils them."""

import socket
from fractions import Fraction

import av
import numpy as np
import pytest

from cameras import FIREARM, blobs, scene, write
from rayscreen.errors import InputError
from rayscreen.io import rtsp
from rayscreen.io.video import Frame, is_video, read_frames

FORMATS = {
    "a.mp4": {"muxer": {"movflags": "faststart"}},
    "fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "a.MOV": {"codec": "libx265", "options": {"preset": "ultrafast", "x265-params": "log-level=none"}},
    "a.mkv": {},
    "a.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime", "cpu-used": 8}},
    "a.avi": {"codec": "mpeg4"},
    "jpeg.avi": {"codec": "mjpeg"},
    "a.ts": {},
    "a.flv": {},
    "a.wmv": {"codec": "wmv2"},
    "a.h264": {},
}


def moving(time):
    return scene(time, (10 + 50 * time, 40))


def frames_of(source) -> list[Frame]:
    return [item for item in read_frames(source) if isinstance(item, Frame)]


def read_until_error(path) -> tuple[list, str | None]:
    items = []
    try:
        items.extend(read_frames(path))
    except InputError as error:
        return items, error.cause
    return items, None


def assert_each_frame_shows_its_time(frames):
    shown = [(blobs(frame.pixels, FIREARM)[0, 0] - 10) / 50 for frame in frames]
    np.testing.assert_allclose([frame.time for frame in frames], shown, atol=0.03)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_frames_at_the_same_times(name, tmp_path):
    frames = frames_of(write(tmp_path / name, moving, 3, **FORMATS[name]))
    assert len(frames) == 30 and not any(frame.fault for frame in frames)
    assert frames[-1].time + frames[-1].duration == pytest.approx(3, abs=0.01)
    assert_each_frame_shows_its_time(frames)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_a_variable_frame_rate_keeps_its_times(name, tmp_path):
    times = np.cumsum([0, *np.random.default_rng(1).choice([0.04, 0.08, 0.4], 24)])
    frames = frames_of(write(tmp_path / name, moving, times, **FORMATS[name], rate=25))
    assert len(frames) == len(times)
    assert_each_frame_shows_its_time(frames)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv"])
def test_time_starts_at_the_first_frame_whatever_the_recorders_clock_says(name, tmp_path):
    path = write(tmp_path / name, lambda time: moving(max(time - 500, 0)), 500 + np.arange(20) / 10)
    assert_each_frame_shows_its_time(frames_of(path))


def test_time_goes_on_through_recordings_that_were_joined(tmp_path):
    (tmp_path / "both.ts").write_bytes(write(tmp_path / "a.ts", moving, 2).read_bytes() * 2)
    times = [item.time for item in read_until_error(tmp_path / "both.ts")[0] if isinstance(item, Frame)]
    np.testing.assert_allclose(times, np.arange(40) / 10, atol=0.01)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_rotation_tag_is_applied_as_ffmpeg_documents_it(degrees, mirrored, tmp_path):
    """The tag says to turn the stored frame anticlockwise, and then to mirror it."""

    def stored(time):
        return np.ascontiguousarray(np.rot90(moving(time)[:, :: -1 if mirrored else 1], -degrees // 90))

    path = write(
        tmp_path / "a.mp4", stored, 0.3, prepare=lambda _, track: track.set_display_rotation(degrees, mirrored)
    )
    np.testing.assert_allclose(blobs(frames_of(path)[0].pixels, FIREARM), [[10, 40, 34, 56]], atol=1)


def test_wide_pixels_are_made_square(tmp_path):
    def prepare(_, track):
        track.cctx.sample_aspect_ratio = Fraction(2)

    path = write(tmp_path / "a.mp4", lambda time: moving(time)[:, ::2].copy(), 0.3, prepare=prepare)
    np.testing.assert_allclose(blobs(frames_of(path)[0].pixels, FIREARM), [[10, 40, 34, 56]], atol=2)


@pytest.mark.parametrize("name", ["a.mp4", "a.MOV", "a.mkv", "a.webm", "a.avi", "jpeg.avi", "a.flv"])
def test_a_file_that_states_its_length_is_known_to_be_truncated_wherever_it_is_cut(name, tmp_path):
    whole = write(path := tmp_path / name, moving, 4, **FORMATS[name]).read_bytes()
    for share in np.random.default_rng(2).uniform(0.02, 0.85, 8):
        path.write_bytes(whole[: int(share * len(whole))])
        items, cause = read_until_error(path)
        assert cause and ("cut off" in cause or "no frame" in cause), share
        assert_each_frame_shows_its_time([item for item in items if isinstance(item, Frame) and not item.fault][:-3])


def test_sound_that_outlasts_the_picture_is_no_truncation(tmp_path):
    def with_sound(container, _):
        track = container.add_stream("pcm_s16le", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 32000), np.int16), layout="mono")
        frame.sample_rate, frame.pts = 8000, 0
        container.mux(track.encode(frame))

    assert len(frames_of(write(tmp_path / "a.mkv", moving, 2, prepare=with_sound))) == 20


def test_frames_after_damage_are_faulty_until_the_next_keyframe(tmp_path):
    path = write(tmp_path / "a.mp4", moving, 4, options={"bf": 0})
    with av.open(str(path)) as container:
        packet = list(container.demux())[10]
    data = bytearray(path.read_bytes())
    data[packet.pos + packet.size // 2 : packet.pos + packet.size] = b"\xff" * (packet.size - packet.size // 2)
    path.write_bytes(data)
    assert [round(frame.time * 10) for frame in frames_of(path) if not frame.fault] == [*range(10), *range(20, 40)]


def test_a_playlist_is_not_followed_to_a_file_or_a_host(tmp_path):
    clip = write(tmp_path / "a.ts", moving, 1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        for text in (
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n",
            f"ffconcat version 1.0\nfile {clip.name}\n",
        ):
            (tmp_path / "list.mp4").write_text(text)
            assert "not a video" in read_until_error(tmp_path / "list.mp4")[1]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_video_is_known_by_its_name_or_its_first_bytes(tmp_path):
    data = write(tmp_path / "a.mp4", moving, 0.2).read_bytes()
    (tmp_path / "export").write_bytes(data)
    assert all(map(is_video, [data, tmp_path / "export", "gone.MKV", "RTSP://camera/1"]))
    assert not any(map(is_video, [b"\0\0\0\x18ftypheic", "a.jpg", tmp_path, np.zeros((4, 4))]))


def test_no_password_survives_in_a_name_or_an_error_and_none_changes_the_host():
    rng = np.random.default_rng(3)
    for _ in range(300):
        password = "Zq" + "".join(rng.choice([*"@:/?#%&= \\\"'Zq1", "key="], rng.integers(6))) + "qZ"
        url = f"rtsp://admin:{password}@camera.local:554/live?channel=1&password=Zq"
        shown = "***" if "/" in password else "camera.local:554/live?channel=1&password=***"
        assert rtsp.public_name(url) == f"rtsp://{shown}"
        if "/" in password:
            with pytest.raises(InputError, match="%2F") as refusal:
                rtsp.address(url)
            assert "Zq" not in str(refusal.value)
        else:
            assert rtsp.address(url).split("@")[1:] == ["camera.local:554/live?channel=1&password=Zq"]
