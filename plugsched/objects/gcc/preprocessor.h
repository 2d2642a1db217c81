/* SPDX-License-Identifier: GPL-2.0 */
/* Watch the preprocessor: which lines of the scope it passes on, and the macros that they define. */
#ifndef PLUGSCHED_PREPROCESSOR_H
#define PLUGSCHED_PREPROCESSOR_H

string scope; // the directory that holds every file of interest, as the top of Linux
std::map<string, std::set<long>> active_lines;
Object macros;
Names expanded;
cpp_callbacks compilers; // which go on being called

bool in_scope(const char *file)
{
	// Newer Kbuilds run the compiler in that directory, and give it relative names.
	if (file && *file != '/' && *file != '<')
		return *main_input_filename != '/';

	return file && !strncmp(file, scope.c_str(), scope.size());
}

bool note_active(location_t location)
{
	expanded_location place = expand_location(location);

	if (!in_scope(place.file))
		return false;
	active_lines[place.file].insert(place.line);
	return true;
}

void on_line(cpp_reader *reader, const cpp_token *token, int parsing_args)
{
	if (token->type != CPP_EOF)
		note_active(token->src_loc);
	if (compilers.line_change)
		compilers.line_change(reader, token, parsing_args);
}

void on_directive(cpp_reader *reader, location_t location, const unsigned char *directive,
		  const char *name, int angled, const cpp_token **comments)
{
	note_active(location);
	if (compilers.include)
		compilers.include(reader, location, directive, name, angled, comments);
}

void on_define(cpp_reader *reader, location_t location, cpp_hashnode *macro)
{
	if (note_active(location))
		macros[(const char *)NODE_NAME(macro)] =
			quote((const char *)cpp_macro_definition(reader, macro));
	if (compilers.define)
		compilers.define(reader, location, macro);
}

void on_use(cpp_reader *reader, location_t location, cpp_hashnode *macro)
{
	if (macros.count((const char *)NODE_NAME(macro)))
		expanded.insert((const char *)NODE_NAME(macro));
	if (compilers.used)
		compilers.used(reader, location, macro);
}

void watch_preprocessor(void *, void *)
{
	cpp_callbacks *callbacks = cpp_get_callbacks(parse_in);

	compilers = *callbacks;
	callbacks->line_change = on_line;
	callbacks->include = on_directive;
	callbacks->define = on_define;
	callbacks->used = on_use;
}

string json_active_lines()
{
	Object files;

	for (const auto &file : active_lines)
		files[file.first] = json_numbers(file.second);
	return json(files);
}

#endif
