FROM python:3.11-slim

# XGBoost and FAISS need OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[postgres]' && rm -rf /source

RUN useradd --uid 1000 --create-home recsys
USER recsys
WORKDIR /project
EXPOSE 8000
ENTRYPOINT ["recsys"]
CMD ["serve", "recsys.yaml", "--host", "0.0.0.0"]
