from duetime.platform.batcher import Batcher


def test_batches_are_filled_and_each_writer_waits_for_all_its_items(runtime):
    host, batches = runtime.host, []

    def slow_write(items):
        host.sleep_until(host.now() + 5)
        batches.append(items)

    batcher = Batcher(host, 25, slow_write)

    def write_ten(first):
        led = batcher.write(items := range(first, first + 10))
        assert {*items} <= {item for batch in batches for item in batch}
        return led

    led = host.gather(write_ten, range(0, 70, 10))
    assert sorted(map(len, batches)) == [10, 10, 25, 25]
    assert sorted(item for batch in led for item in batch) == [*range(70)]
