"""Reading NCCL's XML: odd files load with a note, and broken ones say where and why."""

import json
import re

import pytest

GPU = """\
    <pci busid="0000:0{n}:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="{n}" sm="80" rank="{n}" gdr="1">
        <nvlink target="0000:0{peer}:00.0" count="12" tclass="0x030200"/>
      </gpu>
    </pci>
"""
NET = '<nic><net name="eth0" dev="0" speed="100000" gdr="0"/></nic>'
CPU = 'arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="143"'
PAIR = (
    f'<system version="1">\n  <cpu numaid="0" affinity="00000001,ffff0003" {CPU}>\n'
    f"{GPU.format(n=0, peer=1)}{GPU.format(n=1, peer=0)}    {NET}\n  </cpu>\n</system>\n"
)


@pytest.fixture
def load(gpuvet):
    def run(text, view="paths", status=0):
        data = text if isinstance(text, bytes) else text.encode()
        return gpuvet("topo --json --from -", view, stdin=data, status=status)

    return run


def test_a_clean_file(load):
    result = load(PAIR)
    assert not result.err
    assert result.column("label") == ["NV12", "PHB/NODE"] * 2
    assert result.column("bandwidth") == [300, 12.5] * 2
    assert load(PAIR, "gpus").column("cpus") == ["0-1,16-32"] * 2


@pytest.mark.parametrize(
    "change",
    [
        lambda s: "\ufeff" + s.replace("\n", "\r\n"),
        lambda s: '\n\n<?xml version="1.0" encoding="UTF-8"?>\n<!-- a note -->\n' + s,
        lambda s: "[me@node ~]$ cat topo.xml\n" + s + "[me@node ~]$ ",
        lambda s: s.replace('"', "'").replace("  ", "\t").replace(" class", "\n class"),
        lambda s: s.replace("0x030200", "0X030200")
        .replace("ffff", "FFFF")
        .replace("0000:", "00000000:"),
        lambda s: s.replace("<nic>", '<future a="1"><gpu/></future><nic>'),
        lambda s: s.encode("utf-16"),
    ],
)
def test_files_as_people_save_them(load, change):
    assert load(change(PAIR)).json == load(PAIR).json


@pytest.mark.parametrize(
    ("old", "new", "label", "note"),
    [
        ('target="0000:01', 'target="0000:09', "PHB/NODE", "a GPU that is not here"),
        ('target="0000:01', 'target="0000:00', "PHB/NODE", "back to their own GPU"),
        (NET, NET + NET, "NV12", "line 13: eth0 is listed again"),
        (' count="12"', "", "NV1", "no count"),
        (' tclass="0x030200"', "", "NV12", "no tclass"),
        (' numaid="0"', "", "NV12", "no numaid"),
        ("16.0 GT/s PCIe", "16.0 GT/s", "NV12", 'NCCL takes link_speed="16.0 GT/s" for 8 GT/s'),
        (NET, NET + GPU.format(n=0, peer=1), "NV12", "0000:00:00.0 is listed again"),
    ],
)
def test_odd_files_load_with_a_note(load, old, new, label, note):
    result = load(PAIR.replace(old, new))
    assert (len(result.json), result.json[0]["label"]) == (4, label)
    assert note in result.err


def test_a_speed_that_nccl_misreads(gpuvet):
    text = PAIR.replace("16.0 GT/s PCIe", "16.0 GT/s").encode()
    [path] = gpuvet("topo path 0 cpu:0 --json --from -", stdin=text).json
    assert (path["bandwidth"], path["nccl_bandwidth"]) == (31.5077, 12)


def test_linked_switches(load):
    def switch(own, other, inside):
        link = f'<pcilink target="0000:{other}:00.0"/>' if other else ""
        return f'<pci busid="0000:{own}:00.0" class="0x060400">{link}{inside}</pci>'

    def machine(linked):
        gpus = [re.sub("<nvlink.*", "", GPU.format(n=n, peer=0)) for n in range(2)]
        switches = switch(10, linked and 20, gpus[0]) + switch(20, linked and 10, gpus[1])
        return f'<system version="1"><cpu numaid="0" {CPU}>{switches}</cpu></system>'

    assert load(machine(True)).column("nccl_type") == ["PXB"] * 2
    assert load(machine(False)).column("nccl_type") == ["PHB"] * 2


def hosts(count):
    one = PAIR.split("\n", 1)[1].rsplit("</system>")[0]
    body = "".join(one.replace("<cpu ", f'<cpu host_hash="{n + 1}" ') for n in range(count))
    return f'<system version="1">\n{body}</system>'


def test_several_hosts(load, gpuvet):
    rows = {(row["from"], row["to"]): row["label"] for row in load(hosts(2)).json}
    assert rows["h1/0000:00:00.0", "h1/0000:01:00.0"] == "NV12"
    assert rows["h1/0000:00:00.0", "h0/0000:01:00.0"] == rows["h1/0000:00:00.0", "h0/eth0"] == "DIS"
    assert load(hosts(360), "summary").column("gpus") == [720]
    too_many = gpuvet("topo export --from -", stdin=hosts(40).encode(), status=2)
    assert "NCCL reads no more than 255" in too_many.err


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda s: s[:400], r"line \d+: the file is cut off"),
        (lambda s: "$ cat\n\n" + s.replace("</gpu>", "</gup>"), "line 8: .*mismatched tag"),
        (lambda s: s.replace('rank="1"', "rank=1"), "line 9: this is not valid XML"),
        (lambda s: s.replace("0000:01:00.0", "01-00"), 'line 8: busid="01-00" should be'),
        (lambda s: s.replace('link_width="16"', 'link_width="x16"'), "line 3: link_width"),
        (lambda s: s.replace('count="12"', 'count="999999999999"'), "line 5: .*at most 64"),
        (lambda s: s.replace('version="1"', 'version="2"'), "version 2"),
        (lambda s: s + s, "line 16: a second <system>"),
        (lambda s: "<html></html>", "starts with <html>"),
        (lambda s: "<system/>", "holds no <cpu>"),
        (lambda s: "<system>" + "<a>" * 100, "line 1: .*deeper than the limit of 64"),
        (lambda s: "<system>" + "<a/>" * 500_001, "more elements than the limit"),
        (lambda s: hosts(1100), r"line \d+: .*than the limit of 4096"),
        (lambda s: '<!DOCTYPE system [<!ENTITY a "b">]>' + s, "declares entities"),
    ],
)
def test_broken_files_say_where_and_why(load, damage, message):
    result = load(damage(PAIR), status=2)
    assert re.search(message, result.err)
    assert not result.out


def test_a_snapshot_whose_hops_form_no_tree_is_refused(gpuvet, load):
    snapshot = gpuvet("snapshot --demo").json
    del snapshot["node"]["hops"][0]["errors"]
    for parent, message in (2, "form no tree"), (20, "does not fit in the tree"):
        snapshot["node"]["hops"][0]["hop.parent"] = parent
        assert message in load(json.dumps(snapshot), status=2).err


def test_a_mask_of_more_cpus_than_there_can_be_is_none(gpuvet):
    text = PAIR.replace('affinity="', 'affinity="' + "5" * 2**20).encode()
    assert gpuvet("query -o numa.cpus --json --from -", stdin=text).column("numa.cpus") == [None]
