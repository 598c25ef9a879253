"""Pascal VOC, with a file per photo, and CVAT's own XML, with one for all."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from mozzie.config.documents import text_of
from mozzie.tables.drawn.shapes import Drawing, Shape, enclosing, number, rotated, stated_size


def read_xml(files: Sequence[Path]) -> Iterator[Drawing]:
    for file in files:
        if file.suffix.lower() != ".xml":
            continue
        text = text_of(file)
        try:
            root = ElementTree.fromstring(text.strip())
        except ElementTree.ParseError as error:
            broken = Drawing(file, [file.stem])
            broken.fail("", f"the XML is damaged ({error}).")
            yield broken
            continue
        if root.tag == "annotation":
            yield _voc(file, root)
        elif root.tag == "annotations":
            for image in root.iterfind("image"):
                yield _cvat(file, image)


def _voc(file: Path, root: ElementTree.Element) -> Drawing:
    stated = root.findtext("filename", "").strip()
    # Photos get renamed together with their XML files, and the name inside stays behind.
    drawing = Drawing(file, [file.stem + PurePosixPath(stated).suffix, file.stem, stated])
    with drawing.reading("size"):
        drawing.size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    for count, found in enumerate(root.iterfind("object"), 1):
        with drawing.reading(place := f"object {count}"):
            left, top, right, bottom = (
                number(found.findtext(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")
            )
            attributes = {each.findtext("name", ""): each.findtext("value", "") for each in found.iter("attribute")}
            edges = rotated((left, top, right, bottom), number(attributes.get("rotation", 0)))
            drawing.shapes.append(Shape(place, found.findtext("name", ""), edges, attributes))
    return drawing


def _cvat(file: Path, image: ElementTree.Element) -> Drawing:
    name = image.get("name", "")
    drawing = Drawing(file, [name])
    with drawing.reading(name):
        drawing.size = stated_size(image.get("width"), image.get("height"))
    for count, shape in enumerate(image, 1):
        with drawing.reading(place := f"{name}, shape {count}"):
            attributes = {each.attrib["name"]: each.text or "" for each in shape.iterfind("attribute")}
            match shape.tag:
                case "box":
                    edges = enclosing(shape.attrib[edge] for edge in ("xtl", "ytl", "xbr", "ybr"))
                case "polygon":
                    edges = enclosing(shape.attrib["points"].replace(";", ",").split(","))
                case "mask":
                    left, top, width, height = (number(shape.attrib[key]) for key in ("left", "top", "width", "height"))
                    edges = left, top, left + width, top + height
                case "tag":
                    drawing.attributes |= attributes
                    continue
                case other:
                    drawing.fail(place, f"a shape of the kind '{other}' is not read. Draw a box or a polygon.")
                    continue
            edges = rotated(edges, number(shape.get("rotation", 0)))
            drawing.shapes.append(Shape(place, shape.attrib["label"], edges, attributes))
    return drawing
