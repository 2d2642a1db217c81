/* SPDX-License-Identifier: GPL-2.0 */
/* As much of JSON as the plugin writes. GCC's own classes for it are not exported. */
#ifndef PLUGSCHED_JSON_H
#define PLUGSCHED_JSON_H

using std::string;
using std::to_string;
using Names = std::set<string>;
using Object = std::map<string, string>; // the values are JSON already

string quote(const string &text)
{
	string json = "\"";

	for (char c : text) {
		if (c == '"' || c == '\\')
			json += '\\';
		json += c >= 0 && c < ' ' ? ' ' : c;
	}
	return json + '"';
}

template <typename Items, typename Format>
string join(const Items &items, Format format)
{
	string text;

	for (const auto &item : items)
		text += (text.empty() ? "" : ",") + format(item);
	return text;
}

string json(const Names &names)
{
	return "[" + join(names, quote) + "]";
}

string json(const Object &object)
{
	return "{" + join(object, [](const Object::value_type &member) {
		return quote(member.first) + ":" + member.second;
	}) + "}";
}

template <typename Numbers>
string json_numbers(const Numbers &numbers)
{
	return "[" + join(numbers, [](long n) { return to_string(n); }) + "]";
}

#endif
