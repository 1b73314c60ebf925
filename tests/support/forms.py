"""Reads pages and fills in their forms without a browser."""

import re
from html import unescape
from html.parser import HTMLParser


class _Forms(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.forms, self.open, self.in_template = [], None, False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "template":
            self.in_template = True
        elif self.in_template or (tag == "input" and "name" not in given):
            return
        elif tag == "form":
            self.forms.append({})
        elif tag == "input" and (given.get("type") not in ("checkbox", "radio") or "checked" in given):
            self._add(given["name"], given.get("value", "on" if "checked" in given else ""))
        elif tag in ("textarea", "select"):
            self.open = tag, self._add(given["name"], None)
        elif tag == "option" and self.open and (self.open[1][-1] is None or "selected" in given):
            self.open[1][-1] = given["value"]

    def handle_data(self, text):
        if self.open and self.open[0] == "textarea":
            self.open[1][-1] = re.sub(r"\r\n?|\n", "\r\n", text.removeprefix("\n"))

    def handle_endtag(self, tag):
        self.in_template &= tag != "template"
        if tag in ("textarea", "select"):
            self.open = None

    def _add(self, name, value):
        values = self.forms[-1].setdefault(name, [])
        values.append(value)
        return values


class Form:
    """`values` are those of the controls inside `<main>`, each as a list."""

    def __init__(self, response):
        forms = _Forms(response.text[response.text.index("<main") :]).forms
        self.response, self.values = response, {name: values for form in forms for name, values in form.items()}

    def send(self, **changes):
        """None unticks a box."""
        values = {name: value for name, value in (self.values | changes).items() if value is not None}
        return self.response.client.post(self.response.request["PATH_INFO"], values)


def rows(**columns):
    """Changes to a form's variables. Each column is the first row's text, or a list of every row's."""
    cells = {name: column if isinstance(column, list) else [column] for name, column in columns.items()}
    return {f"variables[{n}].{name}": cell for name in cells for n, cell in enumerate(cells[name])}


def new_rows(**columns):
    """The same for a form that has no variables yet."""
    count = len(columns["key"]) if isinstance(columns["key"], list) else 1
    return {"variables": [str(n) for n in range(count)], **rows(**columns)}


def form_in(html, having="seen"):
    """What a browser would post for the form with that input, untouched."""
    return next(form for form in _Forms(html).forms if having in form)


def submit(browser, path, changes, **options):
    return browser.post(path, form_in(browser.get(path).text) | changes, **options)


def agree(question, button="agreed"):
    """Presses the button on the page of a question."""
    value = re.search(f'name="{button}" value="(\\w+)"', question.text)[1]
    address = question.wsgi_request.get_full_path()
    return question.client.post(address, form_in(question.text, "held_form") | {button: value})


def text_of(response):
    """The words of the page's content, or of a fragment."""
    html = response.text.partition("<main")[2].partition(">")[2] or response.text
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


def refusals(response):
    """Each cause, by the input that it is shown beside."""
    return {name: unescape(cause) for name, cause in re.findall('data-field="(.*?)" data-cause="(.*?)"', response.text)}
